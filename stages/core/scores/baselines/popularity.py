"""A node's score is its count of training edges of the question's relation."""

from functools import cached_property

import numpy as np

from stages.core.runtime.arrays import equal_rows
from stages.core.scores.baselines import Baseline
from stages.core.scores.known import is_in_sequence

_BLOCK_NODES = 1 << 16


class Popularity(Baseline):
    description = "offering everyone the best-connected nodes"
    is_personal = False

    def score(self, queries: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        return candidates

    def candidates(self, nodes: np.ndarray) -> np.ndarray:
        """The nodes' degrees."""
        if self.protocol.question.relation is not None:
            return self._relation_degrees[nodes]
        # In plain reads, since the pages of a mapped file would count against --memory.
        if is_in_sequence(nodes):
            return self.graph.degrees(nodes[0], nodes[-1] + 1).astype(np.int64)
        degrees = np.empty(len(nodes), np.int64)
        for rows in equal_rows(nodes // _BLOCK_NODES):
            first, last = nodes[rows].min(), nodes[rows].max()
            degrees[rows] = self.graph.degrees(first, last + 1)[nodes[rows] - first]
        return degrees

    @cached_property
    def _relation_degrees(self) -> np.ndarray:
        degrees = np.zeros(self.graph.layout.nodes, np.uint32)
        for edges in self.graph.blocks("train"):
            np.add.at(degrees, self.protocol.question.select(edges)[:, ::2].ravel(), np.uint32(1))
        return degrees


BASELINE = Popularity
