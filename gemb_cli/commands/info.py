from pathlib import Path
from typing import Annotated

import typer

from gemb_cli import flags
from gemb_cli.console import open_job, show


def info(
    artifact: Annotated[Path, typer.Argument(metavar="ARTIFACT", help="Any stage's --out.")],
    verify: Annotated[bool, typer.Option("--verify", help="Check every file's checksum.")] = False,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
) -> None:
    """Describe an artifact, and check that it is whole.

    \b
    Example:
      gemb info model --verify
    """
    from stages.info import stage

    with open_job(quiet) as job:
        summary = stage.info(artifact, job, verify)
    show(summary, json, quiet)
