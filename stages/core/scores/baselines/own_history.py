"""A user's own items, the frequent and recent ones first. Popularity orders ties and the rest."""

import numpy as np

from stages.core.graph.adjacency import Adjacency
from stages.core.runtime.arrays import find, pack, sorted_distinct, unpack
from stages.core.scores.baselines import FULL_WEIGHT
from stages.core.scores.baselines.popularity import Popularity
from stages.core.scores.queries import NOBODY, Queries

_HALF_LIFE = 0.2
# It lifts the oldest event above any degree.
_LIFT = 2.0**10


class OwnHistory(Popularity):
    description = "offering each user their own items again"

    @property
    def applies(self) -> bool:
        return self.protocol.repeats

    def queries(self, queries: Queries) -> np.ndarray:
        """Each anchor, packed with the relation that its entries in the adjacency have."""
        return queries.keys + queries.reverse * self.graph.reverse_offset

    def candidates(self, nodes: np.ndarray) -> np.ndarray:
        return nodes

    def score(self, queries: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        degrees = super().candidates(candidates)
        if queries is NOBODY or not len(queries):
            return degrees
        anchors, relations = unpack(queries)
        pairs, index = np.unique(pack(anchors, candidates), return_inverse=True)
        counts = np.zeros(len(pairs))
        for own in Adjacency.of(self.graph, "train", self.job).entries(sorted_distinct(anchors)):
            places, hit = find(pairs, pack(own.nodes, own.neighbours))
            hit &= own.relations == relations[0]
            if self.recency is None or own.times is None:
                np.add.at(counts, places[hit], FULL_WEIGHT)
            else:
                np.add.at(counts, places[hit], self.weights(own.times[hit], _HALF_LIFE))
        return _LIFT * counts[index] + degrees


BASELINE = OwnHistory
