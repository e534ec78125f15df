"""Users' lists, for one relation. A user is a query, and its items are answers.

A user's list holds every trained candidate but those of an earlier split, as in `predict`. So their
held-out items compete with each other, and on validation a test item is a candidate like any other.
A query whose items have several types counts as a user for each.
"""

from dataclasses import dataclass

import numpy as np

from stages.core.runtime.arrays import (
    find,
    pack,
    places_in_runs,
    run_starts,
    sorted_distinct,
    unpack,
)
from stages.core.scores.held_out import Batch
from stages.core.scores.ranking import Evaluator, Standing
from stages.core.scores.ranks import count_within


@dataclass(frozen=True)
class Lists:
    """What turns a `Standing` into places in the users' lists. Each mask marks some `pairs`."""

    evaluator: Evaluator
    standing: Standing
    pairs: np.ndarray
    # The number of each pair's list, which is of one query and one type.
    users: np.ndarray
    held_out: np.ndarray
    # The pair is held out, and an earlier split has it too.
    repeated: np.ndarray
    # The pair is held out, and not left out of the list as a repeat.
    wanted: np.ndarray
    # The evaluator hid the pair, which is not held out, and a list may hold it.
    restored: np.ndarray
    # The user's own node, which the evaluator counted, and `predict` would never offer.
    removed: np.ndarray

    @classmethod
    def of(cls, evaluator: Evaluator, batch: Batch, standing: Standing) -> "Lists":
        graph, queries = evaluator.graph, batch.queries
        hidden = sorted_distinct(
            np.concatenate([batch.pairs, *evaluator.restorable.pairs(queries)])
        )
        selves = [] if graph.signatures.is_log else [pack(np.arange(len(queries)), queries.anchors)]
        pairs = sorted_distinct(np.concatenate([hidden, *selves]))
        owners, nodes = unpack(pairs)
        held_out, is_hidden = find(batch.pairs, pairs)[1], find(hidden, pairs)[1]
        is_earlier = evaluator.earlier.holds(queries, pairs)
        is_allowed = evaluator.protocol.repeats | ~is_earlier
        drawn = evaluator.protocol.is_candidate(graph.layout, nodes)
        lists = pack(owners, graph.layout.type_of(nodes))
        return cls(
            evaluator,
            standing,
            pairs,
            users=np.cumsum(np.diff(lists, prepend=-1) > 0),
            held_out=held_out,
            repeated=held_out & is_earlier,
            wanted=held_out & is_allowed,
            restored=drawn & is_allowed & ~held_out & (nodes != queries.anchors[owners]),
            removed=drawn & ~is_hidden & ~is_earlier,
        )

    @property
    def firsts(self) -> np.ndarray:
        """The first wanted pair of each user who has one. Only those users are scored."""
        return self.pairs[self.wanted][run_starts(self.users[self.wanted])]

    def metrics(self, scorer: int, scores: np.ndarray, shown: np.ndarray, top: int) -> np.ndarray:
        """A row of recall, NDCG and AUC for each of `firsts`. A list can hold the `shown` pairs.

        A tie counts as the mean over all of its orders.
        """
        users, kept = self.users[self.wanted], self.wanted[self.held_out]

        def among(mask: np.ndarray) -> np.ndarray:
            return count_within(users, scores[self.wanted], self.users[mask], scores[mask])

        counts, offered = self.standing.counts[scorer, kept], self.standing.offered[scorer, kept]
        better, equal = (counts + among(self.restored) - among(self.removed)).T
        change = self.restored.astype(np.int64) - self.removed
        negatives = self.standing.candidates[kept] + np.bincount(self.users, change)[users]
        auc = 1 - (better + equal / 2) / np.maximum(negatives, 1)

        better, equal = (offered + among(self.restored & shown) - among(self.removed & shown)).T
        # An item and those that tie with it share the places from `start` to `stop`.
        own_better, own_equal = among(self.wanted & shown).T
        start = better + own_better
        stop = start + np.maximum(equal + own_equal, 1)
        share = shown[self.wanted] / (stop - start)
        start, stop = start.clip(0, top), stop.clip(0, top)
        gains = np.concatenate([[0], np.cumsum(1 / np.log2(np.arange(top) + 2))])
        items = np.bincount(users)[users]
        recall = share * (stop - start) / items
        ndcg = share * (gains[stop] - gains[start]) / gains[np.minimum(items, top)]
        return np.add.reduceat(np.column_stack([recall, ndcg, auc / items]), run_starts(users))

    def items(self, scores: np.ndarray, shown: np.ndarray, top: int) -> np.ndarray:
        """The candidates in the scored users' lists, by the first scorer. Of a tie, the lower."""
        layout, best = self.evaluator.graph.layout, self.standing.best
        drawn = self.evaluator.protocol.is_candidate(layout, unpack(self.pairs)[1])
        added, others = shown & (self.restored | self.wanted & drawn), ~find(self.pairs, best)[1]
        owners, nodes = unpack(np.concatenate([best[others], self.pairs[added]]))
        scores = np.concatenate([self.standing.best_scores[others], scores[added]])
        lists = pack(owners, layout.type_of(nodes))
        order = np.lexsort((nodes, -scores, lists))
        lists, nodes = lists[order], nodes[order]
        owners, items = unpack(self.pairs[self.wanted])
        is_scored = find(pack(owners, layout.type_of(items)), lists)[1]
        return nodes[is_scored & (places_in_runs(lists) < top)]
