"""The baseline that a model should beat: a node's score is its count of training edges."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stages.core.graph.graph import SCAN_EDGES, Graph
from stages.core.scores.question import Question

_BLOCK_NODES = 1 << 16


@dataclass(frozen=True)
class Popularity:
    """Only the edges of the question's relation count."""

    graph: Graph
    question: Question

    def of(self, nodes: np.ndarray) -> np.ndarray:
        if self.question.relation is not None:
            return self._relation_degrees[nodes]
        # In plain reads, since the pages of a mapped file would count against --memory.
        degrees, order = np.empty(len(nodes), np.int64), nodes.argsort()
        ordered, done = nodes[order], 0
        while done < len(nodes):
            first = ordered[done]
            stop = ordered.searchsorted(first + _BLOCK_NODES)
            block = self.graph.degrees(first, ordered[stop - 1] + 1)
            degrees[order[done:stop]] = block[ordered[done:stop] - first]
            done = stop
        return degrees

    @cached_property
    def _relation_degrees(self) -> np.ndarray:
        degrees = np.zeros(self.graph.layout.nodes, np.uint32)
        for edges in self.graph.scan("train", *self.graph.buckets("train"), SCAN_EDGES):
            np.add.at(degrees, self.question.select(edges)[:, ::2].ravel(), np.uint32(1))
        return degrees
