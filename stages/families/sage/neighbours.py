"""The neighbours that `gemb embed` gives a node: all those in a GRAPH, and in further edges."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from stages.core.graph.adjacency import Adjacency
from stages.core.runtime.memory import block_rows, blocks


class Neighbours:
    """The GRAPH's nodes come first. `ends` has a row of heads and a row of tails."""

    def __init__(self, stored: Adjacency | None, ends: np.ndarray, nodes: int) -> None:
        self._stored, self.nodes = stored, nodes
        # As in training, an edge links both ways, and a node is not its own neighbour.
        ends = ends[:, ends[0] != ends[1]]
        pairs = ends.ravel(), ends[::-1].ravel()
        self._added = csr_array((np.ones(ends.size, np.float32), pairs), (nodes, nodes))

    def mean_matrix(self, nodes: np.ndarray) -> csr_array:
        """The matrix that takes a table to the neighbours' mean of some sorted, distinct nodes."""
        matrix = self._added[nodes]
        if self._stored and (parts := list(self._stored.neighbours(nodes))):
            owners, columns = map(np.concatenate, zip(*parts, strict=True))
            starts = np.append(owners.searchsorted(nodes), len(owners))
            matrix += csr_array((np.ones(len(owners), np.float32), columns, starts), matrix.shape)
        counts = np.diff(matrix.indptr)
        matrix.data[:] = 1 / np.repeat(counts, counts)
        return matrix

    def blocks(self, nodes: np.ndarray, width: int) -> Iterator[np.ndarray]:
        """Parts of `nodes`, each with few links and few rows of `width` floats."""
        size, starts = block_rows(8), self._added.indptr
        for start, stop in blocks(0, len(nodes), size):
            part = nodes[start:stop]
            costs = starts[part + 1] - starts[part] + np.int64(width)
            if self._stored:
                costs += self._stored.counts(part)
            yield from np.split(part, np.flatnonzero(np.diff(costs.cumsum() // size)) + 1)

    def around(self, nodes: np.ndarray) -> np.ndarray:
        """Some sorted, distinct nodes together with their neighbours."""
        if len(nodes) == self.nodes:
            return nodes
        is_near = np.zeros(self.nodes, bool)
        for block in self.blocks(nodes, 1):
            is_near[block] = is_near[self.mean_matrix(block).indices] = True
        return np.flatnonzero(is_near)
