from pathlib import Path
from typing import Annotated

import typer

from gemb_cli import flags
from gemb_cli.console import open_job, show


def samples(
    to: Annotated[Path, typer.Option(metavar="DIR", help="The directory to write them into.")],
    force: Annotated[bool, typer.Option("--force", help="Replace files that differ.")] = False,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
) -> None:
    """Write out the sample data that the manual's examples use.

    \b
    Example:
      gemb samples --to sample_data
    """
    from stages.samples import stage

    with open_job(quiet, force=force) as job:
        summary = stage.samples(to, job)
    show(summary, json, quiet)
