from pathlib import Path
from typing import Annotated, Literal

import typer

from gemb_cli import flags
from gemb_cli.console import open_job, set_up_charts, show


def order(
    graph: flags.GraphArgument,
    out: flags.Out,
    buffer: Annotated[
        int | None,
        typer.Option(metavar="C", help="Partitions in memory at once. Default: as many as fit."),
    ] = None,
    dim: flags.SizingDim = None,
    strategy: Annotated[
        Literal["best", "beta", "hilbert", "row"],
        typer.Option(help="`best` never swaps more than `beta`."),
    ] = "best",
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the schedule as .png, .svg or .pdf.")
    ] = None,
    workers: Annotated[
        int, typer.Option(metavar="N", help="Plan the rounds of N ranks, each with --memory.")
    ] = 1,
    seed: flags.Seed = 0,
    memory: flags.Memory = None,
    threads: flags.Threads = None,
    force: flags.Force = False,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
) -> None:
    """Plan the swaps of partitions between disk and memory, or between ranks.

    This step is optional: with no --order, `train-embeddings` plans its own.

    \b
    Examples:
      gemb order graph --buffer 4 --plot schedule.png --out order
      gemb order graph --workers 4 --plot rounds.png --out order
    """
    from stages.order import stage

    options = stage.OrderOptions(buffer, dim, strategy, seed, workers)
    if plot:
        set_up_charts()
    with open_job(quiet, threads, memory, force) as job:
        summary = stage.order(graph, out, options, job, plot)
    show(summary, json, quiet)
