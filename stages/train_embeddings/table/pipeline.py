"""Load, compute and apply, with a fixed lag between reading rows and updating them."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Protocol

from stages.train_embeddings.table.batches import Batch
from stages.train_embeddings.table.state.shards import Learned

Finish = Callable[[], None]


class Engine(Protocol):
    """Does the arithmetic. It holds the relations, which are updated at every step."""

    def start(self, batch: Batch) -> Finish:
        """Read the batch's node rows, and set the compute going.

        The result waits for the gradients, and applies them to the node rows.
        """

    def take_loss(self) -> float:
        """The summed loss of the batches that finished since the last call."""

    def relations(self) -> Learned:
        """The relations' vectors and Adagrad state, once nothing is in flight."""


def run_pipeline(engine: Engine, batches: Iterable[Batch], staleness: int) -> None:
    """Train on `batches`, and drain.

    Batch t reads rows that have every update up to batch t - staleness - 1 and no later one,
    whatever the threads' timing.
    """
    flight: deque[Finish] = deque()
    for batch in batches:
        flight.append(engine.start(batch))
        if len(flight) > staleness:
            flight.popleft()()
    while flight:
        flight.popleft()()
