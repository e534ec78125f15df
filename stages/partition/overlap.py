"""What the edges have in common: heads with tails, and held-out edges with training edges."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from stages.core.runtime.memory import block_rows, blocks
from stages.core.storage.npy import NpyReader
from stages.core.tables.edges.typed import EdgeType

HEAD, TAIL = 1, 2
# No check asks for a larger count of shared nodes, so an ordinary graph is soon done with.
ENOUGH_SHARED = 1000
# An edge, its key, and the work of hashing it.
_EDGE_BYTES = 64


class Ends:
    """At which end of an edge each node has been seen. Exact while `shared` is below the limit."""

    def __init__(self, nodes: int) -> None:
        self.marks = np.zeros(nodes, np.uint8)
        self.shared = 0

    def add(self, ends: np.ndarray) -> None:
        for nodes, mark, other in ((ends[0], HEAD, TAIL), (ends[1], TAIL, HEAD)):
            if self.shared < ENOUGH_SHARED:
                before = self.marks[nodes]
                self.shared += len(np.unique(nodes[before == other]))
                self.marks[nodes] = before | mark

    def count(self, mark: int) -> int:
        return int(np.count_nonzero(self.marks & mark))


class SharedNodes:
    """`sharing` has each (edge type, node type) at which another edge type has a node too."""

    def __init__(self, nodes: int, edge_types: list[EdgeType]) -> None:
        self.sharing: set[tuple[EdgeType, str]] = set()
        self._edge_types = edge_types
        # One more than the place of the last edge type that touched each node.
        self._marks = np.zeros(nodes, np.min_scalar_type(len(edge_types)))

    def add(self, edge_type: EdgeType, ends: np.ndarray) -> None:
        mark = self._edge_types.index(edge_type) + 1
        for nodes, node_type in zip(ends, edge_type.ends, strict=True):
            for other in set(np.flatnonzero(np.bincount(self._marks[nodes]))) - {0, mark}:
                self.sharing |= {(edge_type, node_type), (self._edge_types[other - 1], node_type)}
            self._marks[nodes] = mark


class HeldOutInTrain:
    """Walks a written split beside the training edges, since both are sorted by their keys."""

    def __init__(self, path: Path, keys_of: Callable[[np.ndarray], np.ndarray]) -> None:
        # The keys of the split's edges that also train.
        self.found = [np.zeros(0, np.uint64)]
        self._blocks = ((keys_of(edges), edges) for edges in blocks_of(path))
        self._block = next(self._blocks, None)

    def add(self, train_keys: np.ndarray, train: np.ndarray) -> None:
        """Give the training edges a group at a time, in order."""
        while self._block:
            keys, edges = self._block
            reached = int(keys.searchsorted(train_keys[-1], "right"))
            nearest = train[train_keys.searchsorted(keys[:reached])]
            self.found.append(keys[:reached][(nearest == edges[:reached]).all(axis=1)])
            if reached < len(keys):
                self._block = keys[reached:], edges[reached:]
                return
            self._block = next(self._blocks, None)


def span_of(path: Path) -> tuple[int, int]:
    """The first and the last of a file's times. It must have one."""
    ends = [int(end) for times in blocks_of(path) for end in (times.min(), times.max())]
    return min(ends), max(ends)


def blocks_of(path: Path) -> Iterator[np.ndarray]:
    """The rows of a file of edges, weights or times, in blocks that are alike for all."""
    with NpyReader(path) as reader:
        for start, stop in blocks(0, reader.shape[0], block_rows(_EDGE_BYTES)):
            yield reader.read(start, stop)
