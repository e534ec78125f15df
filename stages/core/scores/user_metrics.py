"""Recall@K, NDCG@K and AUC as means over users, their intervals, and the coverage of the lists."""

import numpy as np

from stages.core.runtime.arrays import unpack
from stages.core.scores.held_out import Batch
from stages.core.scores.intervals import interval
from stages.core.scores.ranking import Evaluator, Standing
from stages.core.scores.user_lists import Lists

WARM, COLD, EVERYONE = slice(0, 1), slice(1, 2), slice(0, 2)
# What a known pair takes while it is put back into a list.
_PAIR_BYTES = 400


class UserMetrics:
    """Each scorer's metrics, from batches that each hold all the held-out edges of their users."""

    def __init__(self, evaluator: Evaluator, top: int) -> None:
        self._evaluator, self.top = evaluator, top
        self.names = f"recall_at_{top}", f"ndcg_at_{top}", "auc"
        self.pairs = self.repeated_pairs = 0
        self._users = np.zeros(2, np.int64)
        # By group, scorer and metric: the sums of the values, of their squares, and of the squares
        # of their gaps to the first scorer's.
        self._sums, self._squares, self._gaps = np.zeros((3, 2, len(evaluator.scorers), 3))
        self._is_listed = np.zeros(evaluator.graph.layout.nodes if evaluator.top else 0, bool)

    def add(self, batch: Batch, standing: Standing, is_cold: np.ndarray | None = None) -> None:
        """`is_cold` tells the group of each query."""
        is_cold = np.zeros(len(batch.queries), bool) if is_cold is None else is_cold
        for rows in self._evaluator.restorable.spans(
            batch.queries, self._evaluator.job.memory // _PAIR_BYTES
        ):
            part, places = batch.part(rows)
            lists = Lists.of(self._evaluator, part, standing.part(rows, places))
            self.pairs += len(part.pairs)
            self.repeated_pairs += int(lists.repeated.sum())
            if lists.wanted.any():
                self._add_users(self._values(part, lists), is_cold[rows][unpack(lists.firsts)[0]])

    def _values(self, batch: Batch, lists: Lists) -> np.ndarray:
        """By user, scorer and metric."""
        owners, nodes = unpack(lists.pairs)
        values = []
        for number, scorer in enumerate(self._evaluator.scorers):
            scores = self._evaluator.scores(scorer, batch.queries, lists.pairs)
            scores = lists.standing.leaders[number].lifted(lists.pairs, scores)
            shown = scorer.can_offer(nodes) & scorer.can_answer(batch.queries.anchors)[owners]
            values.append(lists.metrics(number, scores, shown, self.top))
            if self._evaluator.top and not number:
                self._is_listed[lists.items(scores, shown, self.top)] = True
        return np.stack(values, axis=1)

    def _add_users(self, values: np.ndarray, is_cold: np.ndarray) -> None:
        for group, own in enumerate([values[~is_cold], values[is_cold]]):
            self._users[group] += len(own)
            self._sums[group] += own.sum(axis=0)
            self._squares[group] += (own**2).sum(axis=0)
            self._gaps[group] += ((own[:, :1] - own) ** 2).sum(axis=0)

    @property
    def users(self) -> int:
        return self.count(EVERYONE)

    def count(self, group: slice) -> int:
        return int(self._users[group].sum())

    @property
    def listed_items(self) -> int:
        """How many candidates the first scorer lists, if the evaluator has a `top`."""
        return int(np.count_nonzero(self._is_listed))

    def means(self, scorer: int = 0, group: slice = EVERYONE) -> dict[str, float]:
        """They are 0 where there is no user."""
        return self._means(self._sums, scorer, group)

    def intervals(self, scorer: int = 0) -> dict[str, list[float]]:
        means, squares = self.means(scorer), self._means(self._squares, scorer, EVERYONE)
        return {
            name: interval(means[name], squares[name], self.users) for name in means if self.users
        }

    def lead(self, scorer: int, name: str, group: slice = EVERYONE) -> list[float]:
        """The 95% range of the first scorer's metric less this one's, paired by user."""
        if not (count := self.count(group)):
            return [-1.0, 1.0]
        gap = self.means(0, group)[name] - self.means(scorer, group)[name]
        return interval(gap, self._means(self._gaps, scorer, group)[name], count, least=-1.0)

    def _means(self, sums: np.ndarray, scorer: int, group: slice) -> dict[str, float]:
        means = sums[group, scorer].sum(axis=0) / max(1, self.count(group))
        return dict(zip(self.names, means.tolist(), strict=True))
