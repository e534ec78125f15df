"""Recall@K, NDCG@K and AUC by user, for one relation. A user is a query, and its items are answers.

A user's list holds every trained candidate but those of an earlier split, as in `predict`. So their
held-out items compete with each other, and on validation a test item is a candidate like any other.
A tie counts as the mean over all of its orders. A query whose items have several types counts as a
user for each.
"""

from dataclasses import dataclass

import numpy as np

from stages.core.graph.options import SPLITS
from stages.core.runtime.arrays import find, pack, sorted_distinct, unpack
from stages.core.scores.held_out import Batch
from stages.core.scores.queries import Queries
from stages.core.scores.ranking import Ranker, Standing
from stages.core.scores.ranks import count_within

_NO_SPLIT = len(SPLITS)


@dataclass(frozen=True)
class _Lists:
    """What turns a `Standing` into places in the users' lists. Each mask marks some `pairs`."""

    pairs: np.ndarray
    # The number of each pair's list, which is of one query and one type.
    users: np.ndarray
    held_out: np.ndarray
    # The pair is held out, and in no earlier split.
    listed: np.ndarray
    # The pair is in a later split, so the ranker hid it.
    restored: np.ndarray
    # The user's own node, which the ranker counted, and `predict` would never offer.
    removed: np.ndarray

    @classmethod
    def of(cls, ranker: Ranker, batch: Batch) -> "_Lists":
        graph, queries, split = ranker.graph, batch.queries, SPLITS.index(ranker.protocol.split)
        found = [batch.pairs, *ranker.known(*SPLITS[split + 1 :]).pairs(queries)]
        if not graph.signatures.is_log:
            found.append(pack(np.arange(len(queries)), queries.anchors))
        pairs = sorted_distinct(np.concatenate(found))
        first = _first_split(ranker, queries, pairs)
        owners, nodes = unpack(pairs)
        is_user = nodes == queries.anchors[owners]
        drawn = ranker.protocol.is_candidate(graph.layout, nodes)
        lists = pack(owners, graph.layout.type_of(nodes))
        return cls(
            pairs,
            users=np.cumsum(np.diff(lists, prepend=-1) > 0),
            held_out=find(batch.pairs, pairs)[1],
            listed=first == split,
            restored=drawn & (first > split) & ~is_user,
            removed=drawn & (first == _NO_SPLIT),
        )

    def sums(
        self, scores: np.ndarray, shown: np.ndarray, standing: Standing, scorer: int, top: int
    ) -> np.ndarray:
        """Recall, NDCG and AUC, each summed over the users. A list can hold the `shown` pairs."""
        all_users, users = self.users, self.users[self.held_out]

        def among(mask: np.ndarray) -> np.ndarray:
            return count_within(users, scores[self.held_out], all_users[mask], scores[mask])

        better, equal = (standing.counts[scorer] + among(self.restored) - among(self.removed)).T
        change = self.restored.astype(np.int64) - self.removed
        negatives = standing.candidates + np.bincount(all_users, change)[users]
        auc = 1 - (better + equal / 2) / np.maximum(negatives, 1)

        in_list, offered = self.listed & shown, standing.offered[scorer]
        better, equal = (offered + among(self.restored & shown) - among(self.removed & shown)).T
        listed = in_list[self.held_out]
        # An item and those that tie with it share the places from `start` to `stop`.
        own_better, own_equal = among(in_list).T
        start = better + own_better
        stop = start + np.maximum(equal + own_equal, 1)
        share = listed / (stop - start)
        start, stop = start.clip(0, top), stop.clip(0, top)
        gains = np.concatenate([[0], np.cumsum(1 / np.log2(np.arange(top) + 2))])
        items = np.bincount(users)[users]
        recall = share * (stop - start) / items
        ndcg = share * (gains[stop] - gains[start]) / gains[np.minimum(items, top)]
        return np.array([recall.sum(), ndcg.sum(), (auc / items).sum()])


def _first_split(ranker: Ranker, queries: Queries, pairs: np.ndarray) -> np.ndarray:
    """The number of the first split that has each pair. Low rows count as training edges."""
    first = np.full(len(pairs), _NO_SPLIT)
    for number, split in reversed(list(enumerate(SPLITS))):
        for block in ranker.known(split, *(() if number else ranker.low_rows)).pairs(queries):
            index, hit = find(pairs, block)
            first[index[hit]] = number
    return first


class UserMetrics:
    """Each scorer's metrics, from batches that each hold all the held-out edges of their users."""

    def __init__(self, ranker: Ranker, top: int) -> None:
        self._ranker, self.top, self.users = ranker, top, 0
        self._sums = np.zeros((len(ranker.scorers), 3))

    def add(self, batch: Batch, standing: Standing) -> None:
        lists = _Lists.of(self._ranker, batch)
        owners, nodes = unpack(lists.pairs)
        for number, scorer in enumerate(self._ranker.scorers):
            scores = self._ranker.scores(scorer, batch.queries, lists.pairs)
            shown = scorer.can_offer(nodes) & scorer.can_answer(batch.queries.anchors)[owners]
            self._sums[number] += lists.sums(scores, shown, standing, number, self.top)
        self.users += len(sorted_distinct(lists.users[lists.held_out]))

    def means(self, scorer: int = 0) -> dict[str, float]:
        names = f"recall_at_{self.top}", f"ndcg_at_{self.top}", "auc"
        return dict(zip(names, (self._sums[scorer] / self.users).tolist(), strict=True))
