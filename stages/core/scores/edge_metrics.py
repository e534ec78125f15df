"""MRR, Hits@k and the mean rank of the ends of edges. A tie takes the mean of its ranks."""

import numpy as np

from stages.core.scores.held_out import Batch
from stages.core.scores.intervals import interval

_HITS_AT = (1, 3, 10)
EDGE_METRICS = ("mrr", *(f"hits_at_{k}" for k in _HITS_AT), "mean_rank")
TAILS, HEADS = 0, 1


class EdgeMetrics:
    def __init__(self, relations: int) -> None:
        # By relation and end: the count of edges, and then each metric's sum.
        self._sums = np.zeros((relations, 2, 1 + len(EDGE_METRICS)))
        self._random_sums = np.zeros(relations)
        self._mrr_squares = 0.0

    def add(self, batch: Batch, counts: np.ndarray) -> None:
        """`counts` has the better and the equal candidates of each answer."""
        ranks = 1 + counts[:, 0] + counts[:, 1] / 2
        relations = batch.relations
        self._mrr_squares += float((batch.repeats.sum(axis=1) / ranks**2).sum())
        for column, values in enumerate([1, 1 / ranks, *(ranks <= k for k in _HITS_AT), ranks]):
            for end in (TAILS, HEADS):
                weights = batch.repeats[:, end] * values
                self._sums[:, end, column] += np.bincount(relations, weights, len(self._sums))

    def add_random(self, batch: Batch, candidates: np.ndarray) -> None:
        """What the answers would expect if each were shuffled among so many other candidates."""
        # Not at the top, since it is slow to import, and validation does without it.
        from scipy.special import digamma

        harmonic_numbers = digamma(candidates + 2) + np.euler_gamma
        weights = batch.repeats.sum(axis=1) * harmonic_numbers / (candidates + 1)
        self._random_sums += np.bincount(batch.relations, weights, len(self._sums))

    def random_mrr(self, relation: int | slice = slice(None)) -> float:
        return float(self._random_sums[relation].sum() / self._sums[relation, :, 0].sum())

    @property
    def edges_by_relation(self) -> np.ndarray:
        return self._sums[:, :, 0].max(axis=1).astype(np.int64)

    def means(
        self, relation: int | slice = slice(None), end: int | slice = slice(None)
    ) -> dict[str, float]:
        count, *sums = self._sums[relation, end].reshape(-1, self._sums.shape[2]).sum(axis=0)
        return {name: float(each / count) for name, each in zip(EDGE_METRICS, sums, strict=True)}

    def intervals(self) -> dict[str, list[float]]:
        """An edge's two ranks tend to agree, so they count as one observation."""
        means, edges = self.means(), int(self.edges_by_relation.sum())
        squares = means | {"mrr": self._mrr_squares / self._sums[:, :, 0].sum()}
        return {name: interval(means[name], squares[name], edges) for name in EDGE_METRICS[:-1]}
