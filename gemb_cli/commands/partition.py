from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from gemb_cli import flags
from gemb_cli.console import open_job, show
from stages.core.runtime.job import Progress


def partition(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[EDGES]...",
            help="Text (.gz, .zst, - to pipe), Parquet, folders.",
            show_default=False,
        ),
    ] = None,
    *,
    out: flags.Out,
    edges: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HEAD:RELATION:TAIL=FILE",
            help="In place of EDGES, once for each relation. Each type has its own ids.",
        ),
    ] = None,
    nodes: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="[TYPE=]FILE", help="A table of `node`, `type` and maybe a readable `name`."
        ),
    ] = None,
    valid: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Validation edges. Also HEAD:RELATION:TAIL=FILE."),
    ] = None,
    test: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Test edges, like --valid.")
    ] = None,
    holdout: Annotated[
        float,
        typer.Option(
            metavar="FRACTION",
            help="The share for validation, and as much for test: up to about 50,000 edges each.",
        ),
    ] = 0.0,
    split_by: Annotated[
        str,
        typer.Option(metavar="hash|time", help="Hold out pairs at random, or the latest edges."),
    ] = "hash",
    train_all: Annotated[
        bool,
        typer.Option("--train-all", help="The same nodes, but the held-out edges train too."),
    ] = False,
    min_weight: Annotated[
        float | None,
        typer.Option(metavar="X", help="Train on no edge of a lower weight or rating."),
    ] = None,
    format: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="table, networkx, adjlist, mtx or ntriples. Default: by a sure sign, else table.",
        ),
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Make every warning an error.")] = False,
    columns: flags.Columns = None,
    columns_of: Annotated[
        list[str] | None,
        typer.Option(metavar="RELATION=SPEC", help="--columns for the files of one --edges."),
    ] = None,
    header: flags.Header = None,
    delimiter: flags.Delimiter = None,
    comments: flags.Comments = None,
    quotes: flags.Quotes = None,
    skip_lines: flags.SkipLines = 0,
    undirected: Annotated[
        bool, typer.Option("--undirected", help="Each edge holds both ways.")
    ] = False,
    bipartite: Annotated[
        bool, typer.Option("--bipartite", help="Heads and tails differ: user 7 is not item 7.")
    ] = False,
    partitions: Annotated[
        int | None, typer.Option(metavar="P", help="Up to 256. Default: the best for --memory.")
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(metavar="N", help="Cut for training on so many ranks, each with --memory."),
    ] = None,
    dim: flags.SizingDim = None,
    features: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE|MODEL",
            help="A table of `node` and numbers, NPY or LIBSVM rows, or a MODEL. May be repeated.",
        ),
    ] = None,
    labels: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A table of `node`, `label`, maybe `split`."),
    ] = None,
    seed: flags.Seed = 0,
    memory: flags.Memory = None,
    threads: flags.Threads = None,
    temp_dir: flags.TempDir = None,
    force: flags.Force = False,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
) -> None:
    """Read edge lists into a GRAPH.

    Two columns are head and tail, and three are head, relation and tail. Names are text.

    \b
    Examples:
      gemb partition triples.tsv.gz --holdout 0.05 --out graph
      gemb partition log.csv --bipartite --columns head=user,tail=item --memory 4G --out graph
      gemb partition triples.tsv --nodes nodes.tsv --out graph
      gemb partition --edges user:rates:film=ratings.csv --edges film:has:genre=genres.tsv \\
          --min-weight 4 --holdout 0.05 --split-by time --out graph
    """
    from stages.core.tables.dialect import TextFormat
    from stages.partition import stage
    from stages.partition.options import PartitionOptions

    sources: dict[str, Sequence[Path | str]] = {
        "train": paths or [],
        "edges": edges or [],
        "nodes": nodes or [],
        "valid": valid or [],
        "test": test or [],
        "features": features or [],
        "labels": labels or [],
    }
    options = PartitionOptions(
        holdout=holdout,
        columns=columns,
        text=TextFormat(delimiter, header, comments, quotes, skip_lines, format),
        undirected=undirected,
        bipartite=bipartite,
        partitions=partitions,
        dim=dim,
        seed=seed,
        strict=strict,
        columns_of=tuple(columns_of or ()),
        split_by=split_by,
        min_weight=min_weight,
        workers=workers,
        train_all=train_all,
    )
    # Under --strict the error has the warnings in it.
    progress = Progress() if strict and quiet else None
    with open_job(quiet, threads, memory, force, temp_dir, progress=progress) as job:
        summary = stage.partition(sources, out, options, job)
    show(summary, json, quiet)
