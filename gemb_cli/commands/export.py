from pathlib import Path
from typing import Annotated

import typer

from gemb_cli import flags
from gemb_cli.console import open_job, show


def export(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL|GRAPH", help="The --out of an earlier command.")
    ],
    to: Annotated[
        Path,
        typer.Option(
            metavar="FILE",
            help=".parquet or .tsv; for vectors also .npy or .vec (word2vec), for edges .csv.",
        ),
    ],
    split: Annotated[
        str | None, typer.Option(metavar="train|valid|test", help="The edges of a GRAPH to write.")
    ] = None,
    relations: Annotated[
        bool, typer.Option("--relations", help="The relations, not the nodes.")
    ] = False,
    reverse: Annotated[
        bool, typer.Option("--reverse", help="With --relations: the vectors from tail to head.")
    ] = False,
    memory: flags.Memory = None,
    threads: flags.Threads = None,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
) -> None:
    """Write a model's vectors, or a graph's edges, for other tools.

    Beside X.npy goes X.names.tsv, which names its rows. An existing file is replaced whole.

    \b
    Examples:
      gemb export model --to vectors.parquet
      gemb export graph --split test --to test.tsv
    """
    from stages.export import stage

    with open_job(quiet, threads, memory) as job:
        summary = stage.export(model, to, stage.ExportOptions(relations, reverse, split), job)
    show(summary, json, quiet)
