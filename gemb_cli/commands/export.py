from pathlib import Path
from typing import Annotated

import typer

from gemb_cli import flags
from gemb_cli.console import open_job, show


def export(
    model: flags.ModelArgument,
    to: Annotated[
        Path,
        typer.Option(metavar="FILE", help="Ends in .parquet, .npy, .tsv or .vec (word2vec text)."),
    ],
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
    """Write the vectors for other tools.

    Beside X.npy goes X.names.tsv, which names its rows. An existing file is replaced whole.

    \b
    Example:
      gemb export model --to vectors.parquet
    """
    from stages.export import stage

    with open_job(quiet, threads, memory) as job:
        summary = stage.export(model, to, stage.ExportOptions(relations, reverse), job)
    show(summary, json, quiet)
