from functools import partial
from pathlib import Path
from typing import Annotated

from gemb_cli.console import set_up_charts
from gemb_cli.run import Run, only
from stages.core.runtime.options import Option


def report(
    *,
    artifacts: Annotated[
        tuple[Path, ...],
        Option("The --out of stages, or a recipe's OUT.", "ARTIFACT...", is_argument=True),
    ],
    to: Annotated[Path, Option("The .html page to write, or - to pipe.", "FILE")],
    previous: Annotated[
        tuple[Path, ...], Option("An earlier run's artifact, to compare with.", "ARTIFACT")
    ] = (),
    nights: Annotated[
        Path | None, Option("The nightly recipe's OUT, for the trend over its nights.", "DIR")
    ] = None,
    run: Annotated[Run, only("memory threads")],
) -> None:
    """Write one self-contained page: results, example answers, curves and a map of the nodes.

    \b
    Examples:
      gemb report graph model scores --to report.html
      gemb report runs/today --previous runs/yesterday --to report.html
    """
    set_up_charts()
    from stages.report import stage

    run.writing(to, "html", partial(stage.report, list(artifacts), list(previous), nights))
