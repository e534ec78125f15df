from pathlib import Path
from typing import Annotated

import typer

from gemb_cli import flags
from gemb_cli.console import open_job, show


def recipes(
    to: Annotated[Path, typer.Option(metavar="DIR", help="The directory to write them into.")],
    force: Annotated[bool, typer.Option("--force", help="Replace recipes that differ.")] = False,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
) -> None:
    """Write out the make recipes: embed, mpi, dpu, nightly and whole-system.

    \b
    Example:
      gemb recipes --to recipes
      make -f recipes/embed.mk EDGES=edges.tsv OUT=runs/x
    """
    from stages.recipes import stage

    with open_job(quiet, force=force) as job:
        summary = stage.recipes(to, job)
    show(summary, json, quiet)


def prune(
    folder: Annotated[
        Path, typer.Argument(metavar="OUT", help="The nightly recipe's OUT, or an artifact.")
    ],
    keep: Annotated[int, typer.Option(metavar="N", help="How many of the newest runs stay.")] = 7,
    tonight: Annotated[str | None, typer.Option(metavar="RUN", help="One that must stay.")] = None,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
) -> None:
    """Delete the nightly recipe's old runs, but never the current one.

    It follows no link, and leaves any file that the recipe did not write. Given a MODEL or a FIT,
    it deletes the checkpoints of other commands that were set aside there.

    \b
    Example:
      gemb prune /srv/vectors --keep 3
    """
    from stages.recipes import pruning

    with open_job(quiet) as job:
        summary = pruning.prune(folder, keep, tonight, job)
    show(summary, json, quiet)
