from typing import Annotated

from gemb_cli.run import Run, only


def warm_up(*, run: Annotated[Run, only()]) -> None:
    """Compile the code of the usual runs now, so that the first of them need not.

    Run it after installing, or as an image is built. The code is for this kind of CPU.

    \b
    Example:
      gemb warm-up
    """
    from stages.warm_up import stage

    run(stage.warm_up)
