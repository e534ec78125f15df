from functools import partial
from pathlib import Path
from typing import Annotated

from gemb_cli.run import Run, only
from stages.core.runtime.options import Option


def info(
    *,
    artifact: Annotated[Path, Option("Any stage's --out.", "ARTIFACT", is_argument=True)],
    verify: Annotated[bool, Option("Check every file's checksum.")] = False,
    run: Annotated[Run, only()],
) -> None:
    """Describe an artifact, and check that it is whole.

    \b
    Example:
      gemb info model --verify
    """
    from stages.info import stage

    run(partial(stage.info, artifact, verify=verify))
