from pathlib import Path
from typing import Annotated, Literal

import typer

from gemb_cli import fit_flags, flags
from gemb_cli.console import open_job, show
from stages.core.runtime.job import Summary


def evaluate(
    model: fit_flags.ModelOrFit,
    graph: Annotated[Path | None, typer.Option(metavar="DIR", help="A MODEL's GRAPH.")] = None,
    data: fit_flags.Data = None,
    labels: fit_flags.Labels = None,
    index_base: fit_flags.IndexBase = None,
    split: Annotated[Literal["test", "valid"], typer.Option(help="The part to score.")] = "test",
    protocol: Annotated[
        Literal["auto", "full", "sampled"],
        typer.Option(help="Rank against all nodes or a fixed sample. `auto` ends in minutes."),
    ] = "auto",
    candidates: Annotated[
        int | None, typer.Option(metavar="N", help="The sample's size. Default: 10,000.")
    ] = None,
    top: Annotated[
        int, typer.Option(metavar="K", help="The length of a user's list, for recall and NDCG.")
    ] = 20,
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
    metric: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="For --baseline. Default: mrr, accuracy or r2."),
    ] = None,
    max_drop: Annotated[
        float | None, typer.Option(metavar="X", help="The share that may be lost. Default: 0.05.")
    ] = None,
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
    tie takes its mean rank. A graph of one relation adds Recall@K, NDCG@K and AUC by user, beside
    those of popularity. Classes get accuracy, F1, log loss and AUC; numbers, RMSE and R².

    \b
    Examples:
      gemb evaluate model --graph graph --min mrr=0.3
      gemb evaluate model --graph log --baseline last-night --metric recall_at_20
      gemb evaluate fit --data test.svm
      gemb evaluate fit --data model --labels labels.tsv
    """
    from stages.evaluate import gates, links, stage

    def show_result(summary: Summary) -> None:
        show(summary if json or per_relation else {**summary, "per_relation": []}, json, quiet)

    ranking = links.RankingOptions(split, protocol, candidates, seed, top)
    options = stage.EvaluateOptions(
        ranking, per_relation, tuple(floors or ()), baseline, metric, max_drop, index_base
    )
    try:
        with open_job(quiet, threads, memory, force, temp_dir) as job:
            summary = stage.evaluate(model, graph, data, labels, out, options, job)
    except gates.FailedGateError as error:
        show_result(error.summary)
        raise
    show_result(summary)
