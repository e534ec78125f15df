"""The answers that a graph already holds, and windows in which they fit in memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from stages.core.graph.adjacency import Adjacency
from stages.core.graph.graph import Graph
from stages.core.runtime.arrays import (
    even_spans,
    find,
    pack,
    sorted_distinct,
    starts_of,
    unpack,
)
from stages.core.runtime.job import Job
from stages.core.runtime.memory import blocks
from stages.core.scores.queries import Queries, pairs_of

NO_PAIRS = np.zeros(0, np.int64)
# So few known answers count as part of the runtime, and spare a tiny budget endless passes.
_MIN_WINDOW_PAIRS = 1 << 17
# A pair takes the most while its window is made, and a candidate while it is scored.
_PAIR_BYTES = 32
_CANDIDATE_PAIRS = 3
_RUN_NODES = 1 << 20


@dataclass(frozen=True)
class KnownEdges:
    """The edges of some splits, which are read from the graph's adjacency."""

    graph: Graph
    splits: tuple[str, ...]
    job: Job

    def pairs(self, queries: Queries) -> Iterator[np.ndarray]:
        """The answers to some queries, in blocks. A pair may come again in another block."""
        anchors = sorted_distinct(queries.anchors)
        keys = queries.keys + queries.reverse * self.graph.reverse_offset
        for adjacency in self.adjacencies():
            for entries in adjacency.entries(anchors):
                index, hit = find(keys, pack(entries.nodes, entries.relations))
                yield sorted_distinct(pack(index[hit], entries.neighbours[hit]))

    def holds(self, queries: Queries, pairs: np.ndarray) -> np.ndarray:
        """Whether the edges have each of some sorted pairs."""
        found = np.zeros(len(pairs), bool)
        for block in self.pairs(queries) if len(pairs) else ():
            index, hit = find(pairs, block)
            found[index[hit]] = True
        return found

    def most_answers(self, queries: Queries) -> np.ndarray:
        """For each query, the count of its anchor's edges."""
        anchors, index = np.unique(queries.anchors, return_inverse=True)
        counts = (each.counts(anchors) for each in self.adjacencies())
        return sum(counts, np.zeros(len(anchors), np.int64))[index]

    def spans(self, queries: Queries, most: int) -> list[slice]:
        """Runs of the queries, each with about `most` answers. A hub's run has more."""
        return even_spans(starts_of(self.most_answers(queries)), max(_MIN_WINDOW_PAIRS // 8, most))

    def adjacencies(self) -> list[Adjacency]:
        return [Adjacency.of(self.graph, split, self.job) for split in self.splits]


class Window(NamedTuple):
    """Some of the queries, and a run of candidates in rising order.

    The known answers of the i-th of these queries are `known[starts[i]:starts[i + 1]]`, in order.
    """

    rows: slice
    nodes: np.ndarray
    starts: np.ndarray
    known: np.ndarray

    @classmethod
    def of(cls, rows: slice, nodes: np.ndarray, pairs: np.ndarray = NO_PAIRS) -> "Window":
        """`pairs` are sorted and distinct, and count the queries from the first of `rows`."""
        starts = pairs.searchsorted(pack(np.arange(rows.stop - rows.start + 1), 0))
        # The cast keeps the low half of each pair, which is the answer.
        return cls(rows, nodes, starts, pairs.astype(np.int32))


def windows(
    queries: Queries,
    candidates: range | np.ndarray,
    edges: KnownEdges | None,
    memory: int,
    hidden: np.ndarray = NO_PAIRS,
) -> Iterator[Window]:
    """Windows that give each query all candidates in order. `hidden` adds sorted known pairs.

    Queries with many known answers are cut into parts, each of which costs a pass over the
    candidates. A hub's answers are bounded by the length of a run.
    """
    most = max(_MIN_WINDOW_PAIRS, memory // _PAIR_BYTES)
    before = starts_of(edges.most_answers(queries) if edges else np.zeros(len(queries), np.int64))
    for rows in even_spans(before, most):
        own_hidden, answers = pairs_of(hidden, rows)[1], int(before[rows.stop] - before[rows.start])
        # Each run goes through the known answers again, so many of them make the runs long.
        length = min(most // _CANDIDATE_PAIRS, max(_RUN_NODES, answers))
        is_kept = length < len(candidates) and answers <= most // 4
        kept = list(edges.pairs(queries[rows])) if edges and is_kept else []
        for low, high in blocks(0, len(candidates), length):
            run = candidates[low:high]
            nodes = np.arange(run.start, run.stop) if isinstance(run, range) else run
            stored = edges.pairs(queries[rows]) if edges and not is_kept else kept
            yield Window.of(rows, nodes, _joined(chain([own_hidden], stored), nodes))


def _joined(parts: Iterable[np.ndarray], nodes: np.ndarray) -> np.ndarray:
    """The distinct pairs whose answers are among `nodes`, with at most two copies in memory."""
    pairs = np.concatenate([_among(part, nodes) for part in parts])
    pairs.sort()
    return pairs[np.append(True, pairs[1:] != pairs[:-1])[: len(pairs)]]


def _among(pairs: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    answers = unpack(pairs)[1]
    if is_range(nodes):
        return pairs[(answers >= nodes[0]) & (answers <= nodes[-1])]
    return pairs[find(nodes, answers)[1]]


def is_in_sequence(nodes: np.ndarray) -> bool:
    """Whether any nodes, in the order that they have, are a range."""
    return bool(len(nodes) and is_range(nodes) and (nodes[1:] > nodes[:-1]).all())


def is_range(nodes: np.ndarray) -> bool:
    """Whether sorted, distinct nodes have no gap."""
    return nodes[-1] - nodes[0] + 1 == len(nodes)
