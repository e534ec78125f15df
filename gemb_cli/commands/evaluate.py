from pathlib import Path
from typing import Annotated, Literal

import typer

from gemb_cli import flags
from gemb_cli.console import open_job, show
from stages.core.errors import GateError


def evaluate(
    model: flags.ModelArgument,
    graph: Annotated[Path, typer.Option(metavar="DIR", help="The model's GRAPH.")],
    split: Annotated[Literal["test", "valid"], typer.Option(help="The edges to rank.")] = "test",
    protocol: Annotated[
        Literal["auto", "full", "sampled"],
        typer.Option(help="Rank against all nodes or a fixed sample. `auto` ends in minutes."),
    ] = "auto",
    candidates: Annotated[
        int | None,
        typer.Option(min=1, max=10**7, metavar="N", help="The sample's size. Default: 10,000."),
    ] = None,
    per_relation: Annotated[
        bool, typer.Option("--per-relation", help="Print each relation's metrics, as --json does.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the result as a REPORT.")
    ] = None,
    floors: Annotated[
        list[str] | None,
        typer.Option(
            "--min", metavar="METRIC=X", help="Exit with 3 if the metric is lower. May be repeated."
        ),
    ] = None,
    seed: flags.Seed = 0,
    memory: flags.Memory = None,
    threads: flags.Threads = None,
    force: flags.Force = False,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
) -> None:
    """Rank held-out edges: filtered MRR and Hits@k.

    Both ends of each edge are ranked, other true edges are left out, and a tie takes its mean rank.

    \b
    Example:
      gemb evaluate model --graph graph --min mrr=0.3
    """
    from stages.evaluate import stage

    minimums = stage.parse_floors(floors or [])
    with open_job(quiet, threads, memory, force) as job:
        options = stage.EvaluateOptions(split, protocol, candidates, seed)
        summary = stage.evaluate(model, graph, out, options, job)
    show(summary if json or per_relation else {**summary, "per_relation": []}, json, quiet)
    for name, floor in minimums.items():
        if summary[name] < floor:
            raise GateError(f"{name} is {summary[name]:.6g}, below --min {floor:g}")
