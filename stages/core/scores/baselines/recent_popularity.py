"""The current chart: a node's score is its count of training edges, each decayed by its age."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from stages.core.graph.graph import SCAN_EDGES
from stages.core.runtime.memory import blocks
from stages.core.scores.baselines import Baseline

# As shares of the events. The one whose chart best foretells the latest events is taken.
HALF_LIVES = (0.0025, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
_LATEST_SHARE = 0.05
_TRIAL_EVENTS = 1 << 18
_CHART_PLACES = 100


class RecentPopularity(Baseline):
    description = "offering everyone the current chart"
    is_personal = False

    @property
    def applies(self) -> bool:
        return self.recency is not None and self.recency.is_shared

    def score(self, queries: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        return candidates

    def candidates(self, nodes: np.ndarray) -> np.ndarray:
        return self._counts[nodes]

    @cached_property
    def _counts(self) -> np.ndarray:
        half_life, counts = self._best_half_life(), np.zeros(self.graph.layout.nodes)
        self.job.progress.note(f"the current chart has a half-life of {half_life:.2%} of the edges")
        for edges, times in self._events():
            weights = self.weights(times, half_life)
            for end in (0, 2):
                np.add.at(counts, edges[:, end], weights)
        return counts

    def _best_half_life(self) -> float:
        """Each is tried by the DCG of the latest training events, in the chart of the others."""
        assert self.recency
        question, cut = self.protocol.question, self.recency.start_of_latest(_LATEST_SHARE)
        step = -(-self.graph.edge_count("train") // _TRIAL_EVENTS)
        events = np.vstack(
            [
                np.column_stack([edges[::step, 0 if reverse else 2], times[::step]])
                for edges, times in self._events()
                for reverse in question.passes[0]
            ]
        )
        distinct, items = np.unique(events[:, 0], return_inverse=True)
        is_late = events[:, 1] >= cut
        latest = np.bincount(items[is_late], minlength=len(distinct))
        items, times, earlier = items[~is_late], events[~is_late, 1], self.recency.before(cut)

        def gain(half_life: float) -> float:
            counts = np.bincount(items, earlier.weights(times, half_life), len(distinct))
            chart = np.argsort(-counts, kind="stable")[:_CHART_PLACES]
            return float(latest[chart] @ (1 / np.log2(np.arange(len(chart)) + 2)))

        # Of two that do equally well, the longer is the steadier.
        return max(reversed(HALF_LIVES), key=gain)

    def _events(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Blocks of the question's training edges, and their times."""
        for span in blocks(0, self.graph.edge_count("train"), SCAN_EDGES):
            edges = self.graph.edges("train", *span)
            asked = self.protocol.question.rows_of(edges)
            yield edges[asked], self.graph.times("train", *span)[asked]


BASELINE = RecentPopularity
