from pathlib import Path
from typing import Annotated, Literal

import typer

from gemb_cli import fit_flags, flags
from gemb_cli.console import open_job, show
from stages.core.runtime.errors import InputError


def evaluate(
    model: fit_flags.ModelOrFit,
    graph: Annotated[Path | None, typer.Option(metavar="DIR", help="A MODEL's GRAPH.")] = None,
    data: fit_flags.Data = None,
    labels: fit_flags.Labels = None,
    split: Annotated[Literal["test", "valid"], typer.Option(help="The part to score.")] = "test",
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
    baseline: Annotated[
        Path | None,
        typer.Option(metavar="REPORT", help="Exit with 3 if much worse than this earlier --out."),
    ] = None,
    max_drop: Annotated[
        float,
        typer.Option(
            min=0,
            max=1,
            metavar="X",
            callback=flags.finite,
            help="The share of it that may be lost.",
        ),
    ] = 0.05,
    seed: flags.Seed = 0,
    memory: flags.Memory = None,
    threads: flags.Threads = None,
    temp_dir: flags.TempDir = None,
    force: flags.Force = False,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
) -> None:
    """Score a MODEL on held-out edges or labels, or a FIT on labelled rows.

    Edges get filtered MRR and Hits@k: both ends are ranked, other true edges are left out, and a
    tie takes its mean rank. Classes get accuracy, macro F1, log loss and AUC; numbers, RMSE and R².

    \b
    Examples:
      gemb evaluate model --graph graph --min mrr=0.3
      gemb evaluate fit --data test.svm
      gemb evaluate fit --data model --labels labels.tsv
    """
    from stages.core.graph.model import Model
    from stages.evaluate import report

    minimums = report.parse_floors(floors or [])
    minimums += [report.baseline_floor(baseline, max_drop)] if baseline else []
    with open_job(quiet, threads, memory, force, temp_dir) as job:
        if fit_flags.is_fit(model, data, labels):
            from stages.core.fitting.data.source import Data
            from stages.evaluate.fits import evaluate_fit

            assert data
            flags.refuse("a FIT", graph=graph, candidates=candidates, per_relation=per_relation)
            summary = evaluate_fit(model, Data(data, labels), split, out, job)
        elif (opened := Model.open(model)).classes:
            from stages.evaluate.classes import evaluate_classes

            summary = evaluate_classes(opened, graph, split, out, job)
        elif graph:
            from stages.evaluate.links import EvaluateOptions, evaluate_links

            options = EvaluateOptions(split, protocol, candidates, seed)
            summary = evaluate_links(model, graph, out, options, job)
        else:
            raise InputError(f"{model} is scored on its graph: give --graph")
    report.check_names(summary, minimums)
    show(summary if json or per_relation else {**summary, "per_relation": []}, json, quiet)
    report.check_floors(summary, minimums)
