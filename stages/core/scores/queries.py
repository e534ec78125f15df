"""Link queries, (anchor, relation, ?), and the answers that a graph already holds."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stages.core.graph.graph import SPLITS, Graph
from stages.core.graph.model import Model
from stages.core.scores.function import score_of

CANDIDATE_BLOCK = 2048


class KnownAnswers(NamedTuple):
    """Query q's answers are `nodes[starts[q]:starts[q + 1]]`, in rising order."""

    starts: np.ndarray
    nodes: np.ndarray


@dataclass(frozen=True)
class Queries:
    """Distinct queries of one direction: for tails, or with `reverse` for heads."""

    keys: np.ndarray
    reverse: bool

    @classmethod
    def distinct(
        cls, anchors: np.ndarray, relations: np.ndarray, reverse: bool
    ) -> tuple["Queries", np.ndarray]:
        """The queries, and the index among them of each one asked."""
        keys, index = np.unique(_keys(anchors, relations), return_inverse=True)
        return cls(keys, reverse), index

    @property
    def anchors(self) -> np.ndarray:
        return self.keys >> 32

    def answer_side(self, model: Model) -> int:
        return 0 if self.reverse else model.layout.tail_side

    def vectors(self, model: Model) -> np.ndarray:
        anchors = model.take(self.anchors)
        rows = (self.keys & 0xFFFFFFFF) + (model.reverse_offset if self.reverse else 0)
        out = np.empty_like(anchors)
        score = score_of(model)
        operands = score.relation.operands(model.relation_vectors)
        score.operator.make_queries(False, anchors, operands, rows, out)
        return out

    def candidates(
        self, model: Model, graph: Graph | None
    ) -> Iterator[tuple[int, np.ndarray, KnownAnswers | None]]:
        """(first node, vectors, known answers) for every node that could answer."""
        layout = (graph or model).layout
        for partition in range(layout.partitions):
            shard = layout.shard(self.answer_side(model), partition)
            known = self.known(graph, partition) if graph else None
            for first, vectors in model.blocks(shard.start, shard.stop, CANDIDATE_BLOCK):
                yield first, vectors, known

    def known(
        self, graph: Graph, partition: int | None = None, among: np.ndarray | None = None
    ) -> KnownAnswers:
        """The answers in any split: those in one partition, or those `among` some sorted nodes."""
        found = [np.zeros(0, np.int64)]
        # A bit table rules out most edges far sooner than a search would.
        asked = np.zeros(1 << 22, bool)
        asked[self.anchors % len(asked)] = True
        for anchors, relations, answers in self._edges(graph, partition):
            rows = np.flatnonzero(asked[anchors & (len(asked) - 1)])
            if among is not None:
                rows = rows[_find(among, answers[rows])[1]]
            index, hit = _find(self.keys, _keys(anchors[rows], relations[rows]))
            found.append(_distinct(_keys(index[hit], answers[rows[hit]])))
        pairs = _distinct(np.concatenate(found))
        starts = pairs.searchsorted(np.arange(len(self.keys) + 1) << 32)
        return KnownAnswers(starts, pairs & 0xFFFFFFFF)

    def _edges(self, graph: Graph, partition: int | None) -> Iterator[np.ndarray]:
        """Blocks of edges as three rows: anchors, relations, answers."""
        both_ways = graph.undirected and not graph.layout.bipartite
        for split in SPLITS:
            starts, sizes = graph.buckets(split)
            for reverse in (False, True) if both_ways else (self.reverse,):
                part = slice(None) if partition is None else partition
                buckets = (part, slice(None)) if reverse else (slice(None), part)
                for edges in graph.scan(split, starts[buckets], sizes[buckets]):
                    yield edges.T[::-1] if reverse else edges.T


def _keys(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    return high.astype(np.int64) << 32 | low


def _find(ordered: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    index = np.minimum(ordered.searchsorted(values), len(ordered) - 1)
    return index, ordered[index] == values


def _distinct(values: np.ndarray) -> np.ndarray:
    # Sorting is several times quicker than the hash table in `np.unique`.
    values = np.sort(values)
    return values[np.diff(values, prepend=-1) != 0]
