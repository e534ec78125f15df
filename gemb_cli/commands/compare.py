from pathlib import Path
from typing import Annotated

import typer

from gemb_cli import flags
from gemb_cli.console import open_job, show


def compare(
    new: Annotated[Path, typer.Argument(metavar="NEW", help="A GRAPH or a MODEL.")],
    earlier: Annotated[Path, typer.Argument(metavar="EARLIER", help="One of the same kind.")],
    model: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The earlier GRAPH's MODEL, to find swapped columns."),
    ] = None,
    limits: Annotated[
        list[str] | None,
        typer.Option(
            "--max", metavar="MEASURE=X", help="Exit with 3 if it is higher. May be repeated."
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the result, for `report`.")
    ] = None,
    threads: flags.Threads = None,
    force: flags.Force = False,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
) -> None:
    """Measure how much a GRAPH or a MODEL differs from an earlier one.

    Both give the shares of new and of lost nodes. GRAPHs add those of edges, and with --model
    whether the new edges look swapped. MODELs add the drift of their vectors.

    \b
    Examples:
      gemb compare today/graph yesterday/graph --model yesterday/model --max swapped=0.1
      gemb compare today/model yesterday/model --max drift=0.3
    """
    from stages.compare import stage

    options = stage.CompareOptions(tuple(limits or ()))
    try:
        with open_job(quiet, threads, force=force) as job:
            summary = stage.compare(new, earlier, model, out, options, job)
    except stage.TooDifferentError as error:
        show(error.summary, json, quiet)
        raise
    show(summary, json, quiet)
