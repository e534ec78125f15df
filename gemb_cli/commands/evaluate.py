from pathlib import Path
from typing import Annotated, Literal

import typer

from gemb_cli import fit_flags, flags
from gemb_cli.console import open_job, show
from stages.core.runtime.job import Summary

Relation = Annotated[
    str | None, typer.Option(metavar="R", help="Rank only the edges of this relation.")
]
Direction = Annotated[
    Literal["heads", "tails", "both"], typer.Option(help="The ends of the edges to rank.")
]


def evaluate(
    model: fit_flags.ModelOrFit,
    graph: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The GRAPH. Default: the model's own.")
    ] = None,
    data: fit_flags.Data = None,
    labels: fit_flags.Labels = None,
    index_base: fit_flags.IndexBase = None,
    split: Annotated[Literal["test", "valid"], typer.Option(help="The part to score.")] = "test",
    relation: Relation = None,
    direction: Direction = "both",
    protocol: Annotated[
        Literal["auto", "full", "sampled"],
        typer.Option(help="Rank against all nodes or a sample. `auto` takes all, for fewer edges."),
    ] = "auto",
    candidates: Annotated[
        int | None, typer.Option(metavar="N", help="The sample's size. Default: 10,000.")
    ] = None,
    top: Annotated[
        int, typer.Option(metavar="K", help="The length of a user's list, for recall and NDCG.")
    ] = 20,
    per_relation: Annotated[
        bool, typer.Option("--per-relation", help="Print the metrics by relation and direction.")
    ] = False,
    per_class: Annotated[
        bool, typer.Option("--per-class", help="Print each class's precision, recall and F1.")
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

    Edges get filtered MRR and Hits@k: each end is ranked among the nodes of its type, other true
    edges are left out, and a tie takes its mean rank. One relation adds Recall@K, NDCG@K and AUC
    by user, beside those of popularity. Classes get accuracy, F1, log loss and AUC; numbers, RMSE
    and R².

    \b
    Examples:
      gemb evaluate model --min mrr=0.3
      gemb evaluate model --relation treats --direction tails
      gemb evaluate model --baseline last-night --metric recall_at_20
      gemb evaluate fit --data test.svm
      gemb evaluate fit --data model --labels labels.tsv
    """
    from stages.evaluate import gates, links, stage

    def show_result(summary: Summary) -> None:
        show(summary if json else _for_people(summary, per_relation, per_class), json, quiet)

    ranking = links.RankingOptions(split, protocol, candidates, seed, top, relation, direction)
    options = stage.EvaluateOptions(
        ranking,
        per_relation,
        tuple(floors or ()),
        baseline,
        metric,
        max_drop,
        index_base,
        per_class,
    )
    try:
        with open_job(quiet, threads, memory, force, temp_dir) as job:
            summary = stage.evaluate(model, graph, data, labels, out, options, job)
    except gates.FailedGateError as error:
        show_result(error.summary)
        raise
    show_result(summary)


def _for_people(summary: Summary, per_relation: bool, per_class: bool) -> Summary:
    """The long tables only on request, and each relation with a line for each direction."""
    lines: list[Summary] = []
    for row in summary.get("per_relation", []) if per_relation else []:
        directions = {name: row[name] for name in ("tails", "heads") if name in row}
        both = {key: value for key, value in row.items() if key not in (*directions, "random_mrr")}
        if len(directions) != 1:
            directions = {"both": both, **directions}
        for name, metrics in directions.items():
            line = {"relation": row["relation"], "direction": name, "edges": row["edges"]}
            lines.append(line | metrics)
    classes = summary.get("per_class", []) if per_class else []
    return {**summary, "per_relation": lines, "per_class": classes}
