from pathlib import Path
from typing import Annotated

import typer

from gemb_cli import flags
from gemb_cli.console import open_job, show


def partition(
    edges: Annotated[
        list[Path],
        typer.Argument(metavar="EDGES...", help="Text (.gz, .zst, - to pipe), Parquet, folders."),
    ],
    out: flags.Out,
    valid: Annotated[Path | None, typer.Option(metavar="FILE", help="Validation edges.")] = None,
    test: Annotated[Path | None, typer.Option(metavar="FILE", help="Test edges.")] = None,
    holdout: Annotated[
        float,
        typer.Option(
            metavar="FRACTION",
            help="The share for validation, and as much for test: up to about 50,000 edges each.",
        ),
    ] = 0.0,
    format: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="table, networkx, adjlist, mtx or ntriples. Default: by a sure sign, else table.",
        ),
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Make every warning an error.")] = False,
    columns: flags.Columns = None,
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
    dim: flags.SizingDim = None,
    features: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE|MODEL",
            help="A table of `node` and numbers, NPY or LIBSVM rows, or a MODEL.",
        ),
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table of `node`, `label`, maybe `split`.")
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
    """
    from stages.core.tables.dialect import TextFormat
    from stages.partition import stage
    from stages.partition.options import PartitionOptions

    extras = {"valid": valid, "test": test, "features": features, "labels": labels}
    sources = {"train": edges, **{role: [path] for role, path in extras.items() if path}}
    text = TextFormat(delimiter, header, comments, quotes, skip_lines, format)
    options = PartitionOptions(
        holdout, columns, text, undirected, bipartite, partitions, dim, seed, strict
    )
    with open_job(quiet, threads, memory, force, temp_dir) as job:
        summary = stage.partition(sources, out, options, job)
    show(summary, json, quiet)
