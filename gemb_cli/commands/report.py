from pathlib import Path
from typing import Annotated

import typer

from gemb_cli import flags
from gemb_cli.console import open_job, set_up_charts, show


def report(
    artifacts: Annotated[list[Path], typer.Argument(metavar="ARTIFACT...", help="Stages' --out.")],
    to: Annotated[Path, typer.Option(metavar="FILE", help="The .html page to write.")],
    threads: flags.Threads = None,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
) -> None:
    """Write one self-contained page: metrics, curves, swaps, times and a map of the nodes.

    \b
    Example:
      gemb report graph order model scores --to report.html
    """
    set_up_charts()
    from stages.report import stage

    with open_job(quiet, threads) as job:
        summary = stage.report(artifacts, to, job)
    show(summary, json, quiet)
