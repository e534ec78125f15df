from functools import partial
from typing import Annotated

from gemb_cli import flags
from gemb_cli.run import Run, only


def samples(
    *,
    to: flags.ToFolder,
    run: Annotated[Run, only("force")],
) -> None:
    """Write out the sample data that the manual's examples use.

    \b
    Example:
      gemb samples --to sample_data
    """
    from stages.samples import stage

    run(partial(stage.samples, to))
