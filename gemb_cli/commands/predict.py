from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gemb_cli import fit_flags, flags
from gemb_cli.console import open_job, show


def _name(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, callback=flags.utf8, help=text)


def _nodes(text: str) -> Any:
    return typer.Option(metavar="NODE", help=f"{text} Repeat it for several.")


def _file(text: str) -> Any:
    return typer.Option(metavar="FILE", help=text)


def predict(
    model: fit_flags.ModelOrFit,
    near: Annotated[list[str] | None, _nodes("Find the nodes most like this one.")] = None,
    head: Annotated[list[str] | None, _nodes("Find likely tails for this head.")] = None,
    tail: Annotated[list[str] | None, _nodes("Find likely heads for this tail.")] = None,
    queries: Annotated[
        Path | None, _file("A table of `node`, of `head,relation` or of `tail,relation`.")
    ] = None,
    edges: Annotated[
        Path | None, _file("Score each of these edges, as a tail for its head.")
    ] = None,
    all: Annotated[
        bool, typer.Option("--all", help="Answer for every head, or every node of --type.")
    ] = False,
    neighbours: Annotated[
        bool, typer.Option("--neighbours", help="With --all: find each node's nearest nodes.")
    ] = False,
    relation: Annotated[str | None, _name("R", "Needed if the node could have several.")] = None,
    type: Annotated[
        str | None,
        _name("T", "The type of the answers. With --all, that of the nodes asked about."),
    ] = None,
    top: Annotated[
        int | None, typer.Option(metavar="K", help="Answers a query. Default: 10.")
    ] = None,
    graph: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The GRAPH of known edges. Default: the model's own."),
    ] = None,
    exclude: Annotated[
        Literal["none", "train", "train,valid", "all"] | None,
        typer.Option(help="The graph's splits to leave out. Default: all."),
    ] = None,
    exclude_edges: Annotated[
        list[Path] | None, _file("Leave out these edges too. May be repeated.")
    ] = None,
    with_edges: Annotated[
        Path | None, _file("Edges of nodes that the model lacks, which can then be asked about.")
    ] = None,
    min_weight: Annotated[
        float | None,
        typer.Option(metavar="X", help="For --with-edges. Default: as in training."),
    ] = None,
    trained_only: Annotated[
        bool, typer.Option("--trained-only", help="Leave out untrained nodes, as is always done.")
    ] = False,
    approximate: Annotated[
        bool, typer.Option("--approximate", help="Search an index, for many queries. Needs faiss.")
    ] = False,
    index: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to keep that index. Default: MODEL/indexes."),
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
    unlabelled: Annotated[
        bool, typer.Option("--unlabelled", help="Predict only for nodes or rows with no label.")
    ] = False,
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

    A NODE is an id, a readable name, or either as TYPE:TEXT. A higher score is better. For
    neighbours it is the cosine, from -1 to 1. For links it is the model's raw score (for TransE,
    minus a distance): it orders the answers to one query, and is not a probability. A node is
    never its own answer, and nor is an untrained node or a known edge.

    \b
    Examples:
      gemb predict model --near git
      gemb predict model --head git --relation suggests --top 5
      gemb predict model --all --top 20 --to everyone.parquet
      gemb predict fit --data new.svm --to predictions.parquet
    """
    from stages.core.tables.dialect import TextFormat
    from stages.predict import stage
    from stages.predict.options import PredictOptions

    def names(given: list[str] | None) -> tuple[str, ...]:
        return tuple(flags.utf8(name) or "" for name in given or ())

    options = PredictOptions(
        near=names(near),
        head=names(head),
        tail=names(tail),
        queries=queries,
        edges=edges,
        all=all,
        neighbours=neighbours,
        relation=relation,
        type=type,
        side=side,
        top=top,
        exclude=exclude,
        exclude_edges=tuple(exclude_edges or ()),
        with_edges=with_edges,
        min_weight=min_weight,
        trained_only=trained_only,
        approximate=approximate,
        index=index,
        columns=columns,
        text=TextFormat(delimiter, header, comments, quotes, skip_lines, format),
        classes=classes,
        unlabelled=unlabelled,
        index_base=index_base,
    )
    with open_job(quiet, threads, memory, temp_dir=temp_dir) as job:
        summary = stage.predict(model, graph, data, labels, to, options, job)
    show(summary if json else _for_people(summary), json, quiet)


def _for_people(summary: dict[str, Any]) -> dict[str, Any]:
    """Without what did not happen, and with the splits spelt out."""
    idle = {"unknown": 0, "trained_only": True, "exclude": "none"}
    shown = {key: value for key, value in summary.items() if idle.get(key, ...) != value}
    if splits := shown.get("exclude"):
        splits = "train,valid,test" if splits == "all" else splits
        shown["exclude"] = f"the graph's edges ({splits.replace(',', ', ')})"
    return shown
