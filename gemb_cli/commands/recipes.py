from functools import partial
from pathlib import Path
from typing import Annotated

from gemb_cli import flags
from gemb_cli.run import Run, only
from stages.core.runtime.options import Option


def recipes(
    *,
    to: flags.ToFolder,
    run: Annotated[Run, only("force")],
) -> None:
    """Write out the make recipes: embed, mpi, dpu, nightly and whole-system.

    \b
    Example:
      gemb recipes --to recipes
      make -f recipes/embed.mk EDGES=edges.tsv OUT=runs/x
    """
    from stages.recipes import stage

    run(partial(stage.recipes, to))


def prune(
    *,
    folder: Annotated[
        Path, Option("The nightly recipe's OUT, or an artifact.", "OUT", is_argument=True)
    ],
    keep: Annotated[int, Option("How many of the newest runs stay.", "N")] = 7,
    tonight: Annotated[str | None, Option("A run that must stay.", "RUN")] = None,
    run: Annotated[Run, only()],
) -> None:
    """Delete the nightly recipe's old runs, but never the current one.

    It follows no link, and leaves any file that the recipe did not write. Given a MODEL or a FIT,
    it deletes the checkpoints of other commands that were set aside there.

    \b
    Example:
      gemb prune /srv/vectors --keep 3
    """
    from stages.recipes import pruning

    run(partial(pruning.prune, folder, keep, tonight))


def fingerprint(
    *,
    sources: Annotated[
        tuple[Path, ...],
        Option("Files, folders or addresses.", "FILE...", is_argument=True, is_table=True),
    ],
    run: Annotated[Run, only()],
) -> None:
    """Print a digest that changes whenever one of these inputs does.

    It covers each file's name, size, and time or version. The recipes watch addresses by it.

    \b
    Example:
      gemb fingerprint s3://logs/edges
    """
    from stages.recipes import transfers

    run(partial(transfers.fingerprint, sources))


def publish(
    *,
    files: Annotated[tuple[Path, ...], Option("The files to copy.", "FILE...", is_argument=True)],
    to: Annotated[Path, Option("The directory or the address to copy them into.", "DIR")],
    run: Annotated[Run, only()],
) -> None:
    """Copy results to where their readers find them, each whole or not at all.

    \b
    Example:
      gemb publish runs/x/vectors.parquet runs/x/top.parquet --to s3://answers/films
    """
    from stages.recipes import transfers

    run(partial(transfers.publish, files, to))
