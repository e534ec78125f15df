"""What an engine is, and the fixed lag between reading rows and updating them."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

import numpy as np

from stages.families.table.batches import Batch
from stages.families.table.state.buffer import Mirror
from stages.families.table.state.shards import Learned

Finish = Callable[[], None]


class NodeRows(Protocol):
    """What an engine needs of the buffer."""

    vectors: np.ndarray
    state: np.ndarray
    mirror: Mirror | None


class Engine(Protocol):
    """Does the arithmetic. It holds the relations, which are updated at every step."""

    # Where a GPU keeps the buffer: `resident` in its own memory, or `streamed` from the host's.
    gpu_mode: str | None

    def train(self, batches: Sequence[Batch]) -> float:
        """Train on at most `Settings.sync_steps` batches of one piece, and return their loss.

        Batch t reads node rows that have every update up to batch t - staleness - 1 and no later
        one, whatever the threads' timing. Nothing is in flight afterwards.
        """

    def relations(self) -> Learned:
        """The relations' vectors and Adagrad state."""

    def set_relations(self, table: Learned) -> None: ...

    def close(self) -> None:
        """Give back what it holds of a device, now and not when the garbage is collected."""


def run_pipeline(
    start: Callable[[Batch], Finish], batches: Iterable[Batch], staleness: int
) -> None:
    """`start` reads a batch's rows and sets its compute going. Its result applies the gradients."""
    flight: deque[Finish] = deque()
    for batch in batches:
        flight.append(start(batch))
        if len(flight) > staleness:
            flight.popleft()()
    while flight:
        flight.popleft()()
