"""How recent a log's events are, by the share of the events that came after them.

A share needs no unit, follows the log's own pace, and is not misled by a time in the far future.
"""

from dataclasses import dataclass

import numpy as np

from stages.core.graph.graph import SCAN_EDGES, Graph
from stages.core.runtime.arrays import run_starts
from stages.core.runtime.memory import blocks

_SAMPLE_EVENTS = 1 << 18
# Times are places in each head's own sequence if more than this share of heads start together.
_STARTING_TOGETHER = 0.9


@dataclass(frozen=True)
class Recency:
    """`sample` has sorted times of training events.

    Where `is_shared` is false, times only order each head's own events, and tell of no trend.
    """

    sample: np.ndarray
    is_shared: bool

    @classmethod
    def of(cls, graph: Graph) -> "Recency | None":
        """None for a graph with no times, or with only one."""
        if not graph.has_times() or not (count := graph.edge_count("train")):
            return None
        step, spans = -(-count // _SAMPLE_EVENTS), list(blocks(0, count, SCAN_EDGES))
        sample = np.sort(np.concatenate([graph.times("train", *each)[::step] for each in spans]))
        if sample[0] == sample[-1]:
            return None
        # Nodes lie in random order, so those whose numbers `step` divides are a fair sample.
        heads, starters = np.zeros((2, graph.layout.nodes // step + 1), bool)
        for span in spans:
            own = graph.edges("train", *span)[:, 0]
            is_drawn = own % step == 0
            heads[own[is_drawn] // step] = True
            starters[own[is_drawn & (graph.times("train", *span) <= sample[0])] // step] = True
        return cls(sample, bool(starters.sum() <= _STARTING_TOGETHER * heads.sum()))

    def ages(self, times: np.ndarray) -> np.ndarray:
        """For each time, the share of the events that are later."""
        return 1 - self.sample.searchsorted(times, "right") / len(self.sample)

    def weights(self, times: np.ndarray, half_life: float) -> np.ndarray:
        """What each event still counts for. `half_life` is a share of the events."""
        return 0.5 ** (self.ages(times) / half_life)

    def before(self, time: int) -> "Recency":
        return Recency(self.sample[self.sample < time], self.is_shared)

    def start_of_latest(self, share: float) -> int:
        """The time from which about that share of the events lie. Some always lie before it."""
        starts = run_starts(self.sample)[1:]
        return int(self.sample[starts[np.abs(1 - starts / len(self.sample) - share).argmin()]])
