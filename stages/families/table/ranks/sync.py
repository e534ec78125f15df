"""What the ranks agree on after each sync interval. A lone process agrees with itself."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from stages.core.runtime.clock import Clock
from stages.core.runtime.job import Progress
from stages.core.runtime.mpi.group import ProcessGroup
from stages.families.table.state.buffer import Buffer

# A rank is named when the median one has waited longer by this many seconds, and this share.
_SLOW_SECONDS, _SLOW_SHARE = 2.0, 0.2


class Totals(NamedTuple):
    """The work of all ranks, and rank 0's clock. Seconds in `counts` are the mean rank's."""

    edges: int
    loss: float
    counts: dict[str, float]
    time_used: float
    checkpoint_due: bool


class Synchroniser:
    def __init__(self, group: ProcessGroup, buffer: Buffer, clock: Clock) -> None:
        self._group, self._buffer, self._clock = group, buffer, clock
        self._idle_seconds = np.zeros(group.size)

    def most(self, steps: int) -> int:
        return max(self._all_gather(steps))

    def sync(self, edges: int, loss: float) -> Totals:
        counts, clock = self._buffer.counts, self._clock
        own = Totals(edges, loss, dict(counts), clock.share_used, clock.checkpoint_due)
        counts.clear()
        everyone = [Totals(*each) for each in self._all_gather(own)]
        totals: dict[str, float] = defaultdict(int)
        for each in everyone:
            for name, count in each.counts.items():
                totals[name] += count / len(everyone) if name.endswith("_seconds") else count
        self._idle_seconds += [each.counts.get("idle_seconds", 0) for each in everyone]
        edges, loss = sum(each.edges for each in everyone), sum(each.loss for each in everyone)
        return everyone[0]._replace(edges=edges, loss=loss, counts=totals)

    def warn_of_a_slow_rank(self, train_seconds: float, progress: Progress) -> None:
        """The slow rank is the one that never has to wait."""
        lag = np.median(self._idle_seconds) - self._idle_seconds.min()
        if lag > max(_SLOW_SECONDS, _SLOW_SHARE * train_seconds):
            progress.warn(
                f"rank {self._idle_seconds.argmin()} is slow, and the others wait for it: look "
                "for other work on its host, or leave that host out"
            )

    def _all_gather(self, value: Any) -> list[Any]:
        if self._group.size == 1:
            return [value]
        with self._buffer.waiting("idle_seconds"):
            return self._group.all_gather(value)
