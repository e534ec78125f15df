"""Recall@K, NDCG@K and AUC by user, for one relation. A user is a query, and its items are answers.

A user's list holds every trained candidate but those of an earlier split, as in `predict`. So their
held-out items compete with each other, and on validation a test item is a candidate like any other.
A tie counts as the mean over all of its orders. A query whose items have several types counts as a
user for each.
"""

from dataclasses import dataclass, field

import numpy as np

from stages.core.graph.graph import SPLITS, Graph
from stages.core.scores.held_out import Batch
from stages.core.scores.queries import Queries, pack, sorted_distinct, unpack
from stages.core.scores.ranking import Ranker, Standing, count_within
from stages.core.storage.hashing import find

_NO_SPLIT = len(SPLITS)


@dataclass(frozen=True)
class _Lists:
    """What turns a `Standing` into places in the users' lists. The masks are of `pairs`."""

    pairs: np.ndarray
    # The number of each pair's list, which is of one query and one type.
    users: np.ndarray
    held_out: np.ndarray
    # Held out, and in no earlier split.
    listed: np.ndarray
    # Of a later split, which the ranker hid.
    restored: np.ndarray
    # The user's own node, which the ranker counted, and `predict` would never offer.
    removed: np.ndarray

    @classmethod
    def of(cls, ranker: Ranker, batch: Batch) -> "_Lists":
        graph, queries, split = ranker.graph, batch.queries, SPLITS.index(ranker.protocol.split)
        found = [batch.pairs]
        for later in SPLITS[split + 1 :]:
            found += map(sorted_distinct, queries.pairs(graph, later))
        if not graph.signatures.is_log:
            found.append(pack(np.arange(len(queries.keys)), queries.anchors))
        pairs = sorted_distinct(np.concatenate(found))
        first = _first_split(graph, queries, pairs, ranker.low_rows)
        owners, nodes = unpack(pairs)
        sample, is_user = ranker.sample(queries), nodes == queries.anchors[owners]
        drawn = True if sample is None else find(sample, nodes)[1]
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
        self,
        scores: np.ndarray,
        counts: np.ndarray,
        candidates: np.ndarray,
        top: int,
        offered: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> np.ndarray:
        """Recall, NDCG and AUC, each summed over the users.

        If a list cannot hold every pair, `offered` marks those that it can, and has their counts.
        """
        all_users, users = self.users, self.users[self.held_out]

        def among(mask: np.ndarray) -> np.ndarray:
            return count_within(users, scores[self.held_out], all_users[mask], scores[mask])

        better, equal = (counts + among(self.restored) - among(self.removed)).T
        change = self.restored.astype(np.int64) - self.removed
        negatives = candidates + np.bincount(all_users, change)[users]
        auc = 1 - (better + equal / 2) / np.maximum(negatives, 1)

        in_list = self.listed
        if offered:
            shown, in_list = offered[0], self.listed & offered[0]
            better, equal = (
                offered[1] + among(self.restored & shown) - among(self.removed & shown)
            ).T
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


def _first_split(
    graph: Graph, queries: Queries, pairs: np.ndarray, low_rows: tuple[str, ...]
) -> np.ndarray:
    first = np.full(len(pairs), _NO_SPLIT)
    for number, split in [*reversed(list(enumerate(SPLITS))), *((0, each) for each in low_rows)]:
        for block in queries.pairs(graph, split):
            index, hit = find(pairs, np.sort(block))
            first[index[hit]] = number
    return first


@dataclass
class UserMetrics:
    """Gathered over batches that each hold all the held-out edges of their users."""

    top: int
    users: int = 0
    cold_users: int = 0
    cold_edges: int = 0
    _model: np.ndarray = field(default_factory=lambda: np.zeros(3))
    _popularity: np.ndarray = field(default_factory=lambda: np.zeros(3))

    def add(self, ranker: Ranker, batch: Batch, standing: Standing) -> None:
        lists = _Lists.of(ranker, batch)
        scores = ranker.scores(batch.queries, lists.pairs)
        owners, nodes = unpack(lists.pairs)
        shown = (
            ranker.model.trained(nodes) & ranker.model.is_meaningful(batch.queries.anchors)[owners]
        )
        self._model += lists.sums(
            scores, standing.model, standing.candidates, self.top, (shown, standing.offered)
        )
        users = lists.users[lists.held_out]
        self.users += len(sorted_distinct(users))
        if popularity := ranker.popularity:
            degrees = popularity.of(nodes)
            self._popularity += lists.sums(
                degrees, standing.popularity, standing.candidates, self.top
            )
            is_cold = (popularity.of(batch.queries.anchors) == 0)[unpack(batch.pairs)[0]]
            self.cold_users += len(sorted_distinct(users[is_cold]))
            repeats = batch.repeats[:, int(batch.queries.reverse)]
            self.cold_edges += int(repeats[is_cold | (degrees[lists.held_out] == 0)].sum())

    def means(self, of_popularity: bool = False) -> dict[str, float]:
        names = f"recall_at_{self.top}", f"ndcg_at_{self.top}", "auc"
        sums = self._popularity if of_popularity else self._model
        return dict(zip(names, (sums / self.users).tolist(), strict=True))
