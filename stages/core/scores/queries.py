"""Link queries, (anchor, relation, ?), and the answers that a graph already holds."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stages.core.graph.graph import SPLITS, Graph
from stages.core.graph.model import Model
from stages.core.scores.function import score_of

CANDIDATE_BLOCK = 2048
SCAN_EDGES = 1 << 17
# So few known answers count as part of the runtime, and spare a tiny budget endless scans.
_MIN_WINDOW_PAIRS = 1 << 18
_PAIR_BYTES = 96


class KnownAnswers(NamedTuple):
    """Query q's answers are `nodes[starts[q]:starts[q + 1]]`, in rising order."""

    starts: np.ndarray
    nodes: np.ndarray


@dataclass(frozen=True)
class Queries:
    """Distinct queries for answers of one type: for tails, or with `reverse` for heads.

    A pair is `pack(index of a query, answer)`.
    """

    keys: np.ndarray
    reverse: bool
    answer_type: int

    @classmethod
    def distinct(
        cls, anchors: np.ndarray, relations: np.ndarray, reverse: bool, answer_type: int
    ) -> tuple["Queries", np.ndarray]:
        """The queries, and the index among them of each one asked."""
        keys, index = np.unique(pack(anchors, relations), return_inverse=True)
        return cls(keys, reverse, answer_type), index

    @property
    def anchors(self) -> np.ndarray:
        return unpack(self.keys)[0]

    def vectors(self, model: Model) -> np.ndarray:
        anchors = model.take(self.anchors)
        rows = unpack(self.keys)[1] + (model.reverse_offset if self.reverse else 0)
        out = np.empty_like(anchors)
        score = score_of(model)
        operands = score.relation.operands(model.relation_vectors)
        score.operator.make_queries(False, anchors, operands, rows, out)
        return out

    def candidates(
        self, model: Model, graph: Graph | None, memory: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray, KnownAnswers | None]]:
        """(nodes, vectors, known answers) for every node that could answer."""
        if graph:
            for window, known in self.windows(graph, memory):
                for nodes, vectors in vector_blocks(model, window):
                    yield nodes, vectors, known
            return
        start, stop = model.layout.type_range(self.answer_type)
        for first, vectors in model.blocks(start, stop, CANDIDATE_BLOCK):
            yield np.arange(first, first + len(vectors)), vectors, None

    def windows(
        self, graph: Graph, memory: int, sample: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, KnownAnswers]]:
        """All candidates, or a sorted `sample`, in runs whose known answers fit in `memory`."""
        most = max(_MIN_WINDOW_PAIRS, memory // _PAIR_BYTES)
        start, stop = graph.layout.type_range(self.answer_type)
        done, total = 0, stop - start if sample is None else len(sample)
        while done < total:
            places = np.arange(done, min(done + most, total))
            nodes = start + places if sample is None else sample[places]
            nodes, known = self._window(graph, nodes, most)
            done += len(nodes)
            yield nodes, known

    def _window(
        self, graph: Graph, nodes: np.ndarray, most: int
    ) -> tuple[np.ndarray, KnownAnswers]:
        """As many of the first `nodes` as have about `most` known answers, in any split."""
        found, size = [np.zeros(0, np.int64)], 0
        for partition in range(graph.layout.partitions):
            shard = graph.layout.shard(self.answer_type, partition)
            if shard.stop <= nodes[0] or shard.start > nodes[-1]:
                continue
            for anchors, relations, answers in self._edges(graph, SPLITS, partition):
                rows = np.flatnonzero((answers >= nodes[0]) & (answers <= nodes[-1]))
                rows = rows[self._may_be_asked(anchors[rows])]
                if not is_range(nodes):
                    rows = rows[find(nodes, answers[rows])[1]]
                index, hit = find(self.keys, pack(anchors[rows], relations[rows]))
                found.append(pack(answers[rows[hit]], index[hit]))
                if (size := size + len(found[-1])) > most:
                    kept = sorted_distinct(np.concatenate(found))
                    if len(kept) > most // 2:
                        last = unpack(kept[most // 2])[0]
                        nodes = nodes[: nodes.searchsorted(last + 1)]
                        kept = kept[: kept.searchsorted(pack(last + 1, 0))].copy()
                    found, size = [kept], len(kept)
        answers, index = unpack(np.concatenate(found))
        pairs = sorted_distinct(pack(index, answers))
        return nodes, KnownAnswers(self.starts_in(pairs), unpack(pairs)[1])

    def starts_in(self, pairs: np.ndarray) -> np.ndarray:
        """Where each query's part of some sorted pairs starts, and where the last one ends."""
        return pairs.searchsorted(pack(np.arange(len(self.keys) + 1), 0))

    def pairs(self, graph: Graph, split: str) -> Iterator[np.ndarray]:
        """A split's answers to these queries, in blocks, with their repeats."""
        for partition in range(graph.layout.partitions):
            for anchors, relations, answers in self._edges(graph, (split,), partition):
                rows = np.flatnonzero(self._may_be_asked(anchors))
                index, hit = find(self.keys, pack(anchors[rows], relations[rows]))
                yield pack(index[hit], answers[rows[hit]])

    @cached_property
    def _anchor_table(self) -> np.ndarray:
        table = np.zeros(1 << 22, bool)
        table[self.anchors % len(table)] = True
        return table

    def _may_be_asked(self, anchors: np.ndarray) -> np.ndarray:
        """A table rules out most edges far sooner than a search would."""
        return self._anchor_table[anchors & (len(self._anchor_table) - 1)]

    def _edges(self, graph: Graph, splits: tuple[str, ...], partition: int) -> Iterator[np.ndarray]:
        """The edges whose answers are in a partition, as rows of anchors, relations, answers."""
        for split in splits:
            starts, sizes = graph.buckets(split)
            for reverse in (False, True) if is_symmetric(graph) else (self.reverse,):
                buckets = (partition, slice(None)) if reverse else (slice(None), partition)
                for edges in graph.scan(split, starts[buckets], sizes[buckets], SCAN_EDGES):
                    yield edges.T[::-1] if reverse else edges.T


def is_symmetric(graph: Graph) -> bool:
    """Whether a query for heads is the same as one for tails."""
    return graph.undirected and graph.signatures.within_types


def is_range(nodes: np.ndarray) -> bool:
    return nodes[-1] - nodes[0] + 1 == len(nodes)


def vector_blocks(model: Model, nodes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for start in range(0, len(nodes), CANDIDATE_BLOCK):
        part = nodes[start : start + CANDIDATE_BLOCK]
        yield part, model.read(part[0], part[-1] + 1) if is_range(part) else model.take(part)


def pack(high: np.ndarray, low: np.ndarray | int) -> np.ndarray:
    """Two numbers as one, which sorts by the first and then by the second."""
    return high.astype(np.int64) << 32 | low


def unpack(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return keys >> 32, keys & 0xFFFFFFFF


def find(ordered: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's place, and whether it is there."""
    index = np.minimum(ordered.searchsorted(values), len(ordered) - 1)
    return index, ordered[index] == values


def sorted_distinct(values: np.ndarray) -> np.ndarray:
    # Sorting is several times quicker than the hash table in `np.unique`.
    values = np.sort(values)
    return values[np.diff(values, prepend=-1) != 0]
