from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gemb_cli import fit_flags, flags
from gemb_cli.console import open_job, show


def _name(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, callback=flags.utf8, help=text)


def predict(
    model: fit_flags.ModelOrFit,
    near: Annotated[str | None, _name("NODE", "Find the nodes most like this one.")] = None,
    head: Annotated[str | None, _name("NODE", "Find likely tails for this head.")] = None,
    tail: Annotated[str | None, _name("NODE", "Find likely heads for this tail.")] = None,
    queries: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A table of `node`, of `head,relation` or of `tail,relation`."
        ),
    ] = None,
    edges: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Score each of these edges.")
    ] = None,
    relation: Annotated[str | None, _name("R", "Needed if the graph has more than one.")] = None,
    top: Annotated[
        int | None, typer.Option(metavar="K", help="Answers a query. Default: 10.")
    ] = None,
    graph: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Leave out the edges that this GRAPH has.")
    ] = None,
    side: Annotated[
        Literal["head", "tail"] | None, typer.Option(help="For neighbours in a bipartite graph.")
    ] = None,
    to: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the results as .parquet, .tsv or .csv."),
    ] = None,
    classes: Annotated[
        bool, typer.Option("--classes", help="Each node's class, by a MODEL trained on labels.")
    ] = False,
    data: fit_flags.Data = None,
    labels: fit_flags.Labels = None,
    index_base: fit_flags.IndexBase = None,
    format: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Of --edges: table, networkx, adjlist, mtx or ntriples."),
    ] = None,
    columns: flags.Columns = None,
    header: flags.Header = None,
    delimiter: flags.Delimiter = None,
    comments: flags.Comments = None,
    quotes: flags.Quotes = None,
    skip_lines: flags.SkipLines = 0,
    memory: flags.Memory = None,
    threads: flags.Threads = None,
    temp_dir: flags.TempDir = None,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
) -> None:
    """Find neighbours or likely links, score edges, or apply a FIT.

    A higher score is better. For neighbours it is the cosine, from -1 to 1. For links it is the
    model's raw score (for TransE, minus a distance): it orders the answers to one query, and is
    not a probability. A node is never its own answer. `trained` is false where a node had no
    training edge.

    \b
    Examples:
      gemb predict model --near git
      gemb predict model --head git --relation suggests --graph graph --top 5
      gemb predict fit --data new.svm --to predictions.parquet
    """
    from stages.core.tables.dialect import TextFormat
    from stages.predict import links, stage

    text = TextFormat(delimiter, header, comments, quotes, skip_lines, format)
    options = links.PredictOptions(
        near, head, tail, queries, edges, relation, side, top, columns, text, classes, index_base
    )
    with open_job(quiet, threads, memory, temp_dir=temp_dir) as job:
        summary = stage.predict(model, graph, data, labels, to, options, job)
    show(summary if json or summary.get("unknown") else {**summary, "unknown": []}, json, quiet)
