"""Link queries, (anchor, relation, ?), and the answers that a graph already holds."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stages.core.graph.graph import SCAN_EDGES, SPLITS, Graph
from stages.core.graph.layout import RESIDENT, Layout, Shard
from stages.core.graph.model import Model
from stages.core.scores.function import score_of
from stages.core.storage.hashing import find

CANDIDATE_BLOCK = 2048
# So few known answers count as part of the runtime, and spare a tiny budget endless scans.
_MIN_WINDOW_PAIRS = 1 << 17
_PAIR_BYTES = 96


class KnownAnswers(NamedTuple):
    """Query q's answers are `nodes[starts[q]:starts[q + 1]]`, in rising order."""

    starts: np.ndarray
    nodes: np.ndarray

    def among(self, queries: np.ndarray, first: int, last: int) -> "KnownAnswers":
        """Those of some of the queries, from the node `first` to `last`."""
        counts = np.diff(self.starts)[queries]
        starts = np.append(0, counts.cumsum())
        shifts = np.repeat(self.starts[queries] - starts[:-1], counts)
        nodes = self.nodes[np.arange(starts[-1]) + shifts]
        kept = (nodes >= first) & (nodes <= last)
        return KnownAnswers(np.append(0, kept.cumsum())[starts], nodes[kept])


@dataclass(frozen=True)
class Queries:
    """Distinct queries for answers of some types: for tails, or with `reverse` for heads.

    A pair is `pack(index of a query, answer)`.
    """

    keys: np.ndarray
    reverse: bool
    answer_types: tuple[int, ...]

    @classmethod
    def distinct(
        cls, anchors: np.ndarray, relations: np.ndarray, reverse: bool, *answer_types: int
    ) -> tuple["Queries", np.ndarray]:
        """The queries, and the index among them of each one asked."""
        keys, index = np.unique(pack(anchors, relations), return_inverse=True)
        return cls(keys, reverse, tuple(sorted(answer_types))), index

    @property
    def anchors(self) -> np.ndarray:
        return unpack(self.keys)[0]

    def vectors(self, model: Model, anchors: np.ndarray | None = None) -> np.ndarray:
        """`anchors` are their vectors, if those are not to be the model's."""
        anchors = model.take(self.anchors) if anchors is None else anchors
        rows = unpack(self.keys)[1] + (model.reverse_offset if self.reverse else 0)
        out = np.empty_like(anchors)
        score = score_of(model)
        operands = score.relation.operands(model.relation_vectors)
        score.operator.make_queries(False, anchors, operands, rows, out)
        return out

    def windows(
        self,
        graph: Graph,
        memory: int,
        sample: np.ndarray | None = None,
        splits: tuple[str, ...] = SPLITS,
    ) -> Iterator[tuple[np.ndarray, KnownAnswers]]:
        """All candidates, or a sorted `sample`, in runs whose known answers fit in `memory`.

        An answer is known if one of `splits` has it. A run costs one scan of the edges, however
        many types it has.
        """
        most, start = max(_MIN_WINDOW_PAIRS, memory // _PAIR_BYTES), 0
        while len(nodes := self._next_candidates(graph.layout, sample, start, most)):
            nodes, known = self._window(graph, splits, nodes, most)
            start = nodes[-1] + 1
            yield nodes, known

    def _next_candidates(
        self, layout: Layout, sample: np.ndarray | None, start: int, count: int
    ) -> np.ndarray:
        if sample is not None:
            return sample[sample.searchsorted(start) :][:count]
        runs = []
        for first, stop in map(layout.type_range, self.answer_types):
            first = max(first, start)
            runs.append(np.arange(first, min(stop, first + count)))
            count -= len(runs[-1])
        return np.concatenate(runs)

    def _window(
        self, graph: Graph, splits: tuple[str, ...], nodes: np.ndarray, most: int
    ) -> tuple[np.ndarray, KnownAnswers]:
        """As many of the first `nodes` as have about `most` known answers."""
        found, size, layout = [np.zeros(0, np.int64)], 0, graph.layout
        asked = np.unique(layout.partition_of(self.anchors[self.anchors < layout.nodes]))
        for partition in range(layout.partitions):
            if _holds_any(layout.shards(partition), nodes):
                anchor_partitions = np.unique(np.where(asked == RESIDENT, partition, asked))
            elif _holds_any(layout.resident_shards, nodes):
                # A resident node's edges are all in diagonal buckets.
                anchor_partitions = np.array([partition])
            else:
                continue
            blocks = self._edges(graph, splits, anchor_partitions, partition)
            for anchors, relations, answers in blocks:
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
        for anchors, relations, answers in self._edges(graph, (split,), slice(None), slice(None)):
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

    def _edges(
        self,
        graph: Graph,
        splits: tuple[str, ...],
        anchors: np.ndarray | slice,
        answers: int | slice,
    ) -> Iterator[np.ndarray]:
        """The edges between some partitions, as rows of anchors, relations and answers."""
        for split in splits:
            starts, sizes = graph.buckets(split)
            for reverse in (False, True) if graph.undirected else (self.reverse,):
                buckets = (answers, anchors) if reverse else (anchors, answers)
                for edges in graph.scan(split, starts[buckets], sizes[buckets], SCAN_EDGES):
                    yield edges.T[::-1] if reverse else edges.T


def _holds_any(shards: list[Shard], nodes: np.ndarray) -> bool:
    return any(nodes.searchsorted(shard.start) < nodes.searchsorted(shard.stop) for shard in shards)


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


def sorted_distinct(values: np.ndarray) -> np.ndarray:
    # Sorting is several times quicker than the hash table in `np.unique`.
    values = np.sort(values)
    return values[np.diff(values, prepend=-1) != 0]
