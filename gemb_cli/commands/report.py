from pathlib import Path
from typing import Annotated

import typer

from gemb_cli import flags
from gemb_cli.console import open_job, set_up_charts, show


def report(
    artifacts: Annotated[
        list[Path], typer.Argument(metavar="ARTIFACT...", help="Stages' --out, or a recipe's OUT.")
    ],
    to: Annotated[Path, typer.Option(metavar="FILE", help="The .html page to write.")],
    previous: Annotated[
        list[Path] | None,
        typer.Option(metavar="ARTIFACT", help="Of an earlier run, to compare. May be repeated."),
    ] = None,
    memory: flags.Memory = None,
    threads: flags.Threads = None,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
) -> None:
    """Write one self-contained page: results, example answers, curves and a map of the nodes.

    \b
    Examples:
      gemb report graph model scores --to report.html
      gemb report runs/today --previous runs/yesterday --to report.html
    """
    set_up_charts()
    from stages.report import stage

    with open_job(quiet, threads, memory) as job:
        summary = stage.report(artifacts, previous or [], to, job)
    show(summary, json, quiet)
