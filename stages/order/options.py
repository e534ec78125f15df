"""The options of `gemb order`."""

from dataclasses import dataclass
from typing import Annotated

from stages.core.graph.options import MAX_WORKERS, SizingDim
from stages.core.runtime.options import Idle, Option, Options, Seed

STRATEGIES = ("best", "beta", "hilbert", "row")
_FIXED = Idle("with a --strategy other than best", lambda values: values.strategy != "best")


@dataclass(frozen=True)
class OrderOptions(Options):
    buffer: Annotated[
        int | None, Option("The partitions in memory at once. Default: as many as fit.", "C", low=1)
    ] = None
    dim: SizingDim = None
    strategy: Annotated[
        str,
        Option("The order of the swaps. `best` never swaps more than `beta`.", choices=STRATEGIES),
    ] = "best"
    seed: Annotated[Seed, _FIXED] = 0
    workers: Annotated[
        int, Option("Plan the rounds of N ranks, each with --memory.", "N", low=1, high=MAX_WORKERS)
    ] = 1
