from functools import partial
from pathlib import Path
from typing import Annotated

from gemb_cli import flags
from gemb_cli.console import set_up_charts
from gemb_cli.run import Run, only
from stages.core.runtime.options import Option
from stages.order.options import OrderOptions


def order(
    *,
    graph: flags.GraphArgument,
    out: flags.Out,
    options: OrderOptions,
    plot: Annotated[Path | None, Option("Draw the schedule as .png, .svg or .pdf.", "FILE")] = None,
    run: Annotated[Run, only("memory threads force")],
) -> None:
    """Plan the swaps of partitions between disk and memory, or between ranks.

    This step is optional: with no --order, `train-embeddings` plans its own.

    \b
    Examples:
      gemb order graph --buffer 4 --plot schedule.png --out order
      gemb order graph --workers 4 --plot rounds.png --out order
    """
    from stages.order import stage

    if plot:
        set_up_charts()
    run(partial(stage.order, graph, out, options, plot=plot))
