"""The entries of a graph's matrix, sorted for products: by tile, and in a tile by row."""

from collections.abc import Iterator

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.storage.spill import Scratch
from stages.families.common.propagation import kernels
from stages.families.common.propagation.plan import Plan
from stages.families.common.propagation.workspace import cut


def resident_entries(graph: Graph) -> np.ndarray:
    """All of them, by row."""
    nodes = graph.layout.nodes
    edges = slice(0, graph.edge_count("train"))
    return _sorted_entries(graph, edges, 1, nodes)[0]


class DiskTiles:
    """Each tile is one stretch of a scratch file, made of runs that are each sorted by row."""

    def __init__(self, graph: Graph, plan: Plan, scratch: Scratch) -> None:
        nodes, edges = slice(0, graph.layout.nodes), slice(0, graph.edge_count("train"))
        self.stripes, self.chunks = cut(nodes, plan.stripe_rows), cut(nodes, plan.chunk_rows)
        self._plan, self._scratch = plan, scratch
        self._stored = scratch.reserve((2 * edges.stop, 3), np.dtype(np.int32))
        parts = cut(edges, plan.edges_per_read)
        self.sizes = np.zeros((len(self.stripes), len(self.chunks)), np.int64)
        for part in parts:
            tile_shape = plan.stripe_rows, plan.chunk_rows
            kernels.count_by_cell(graph.read_edges("train", *_span(part)), *tile_shape, self.sizes)
        self._starts = _starts(self.sizes)
        written = self._starts.copy()
        for part in parts:
            self._distribute(graph, part, written)
        for stripe, chunk in np.argwhere(self.sizes):
            self._sort_runs(stripe, chunk)

    def runs(self, stripe: int, chunk: int) -> Iterator[np.ndarray]:
        return map(self._read, self._run_places(stripe, chunk))

    def _run_places(self, stripe: int, chunk: int) -> list[slice]:
        start, size = int(self._starts[stripe, chunk]), int(self.sizes[stripe, chunk])
        return cut(slice(start, start + size), self._plan.edges_per_read)

    def _read(self, place: slice) -> np.ndarray:
        return self._scratch.gather([self._stored], [place.start], [place.stop])

    def _distribute(self, graph: Graph, part: slice, written: np.ndarray) -> None:
        entries, sizes = _sorted_entries(graph, part, self._plan.stripe_rows, self._plan.chunk_rows)
        filled = sizes > 0
        for start, size, place in zip(
            _starts(sizes)[filled], sizes[filled], written[filled], strict=True
        ):
            self._scratch.write(self._stored, entries[start : start + size], int(place))
        written += sizes

    def _sort_runs(self, stripe: int, chunk: int) -> None:
        rows = self.stripes[stripe]
        for place in self._run_places(stripe, chunk):
            run = kernels.sort_by_row(self._read(place), rows.start, rows.stop - rows.start)
            self._scratch.write(self._stored, run, place.start)


def _sorted_entries(
    graph: Graph, part: slice, height: int, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """The entries of some edges in the order of a grid's cells, and the count in each cell."""
    nodes, edges = graph.layout.nodes, graph.read_edges("train", *_span(part))
    weights = graph.read_weights(*_span(part)).astype(np.float32, copy=False)
    sizes = np.zeros((-(-nodes // height), -(-nodes // width)), np.int64)
    kernels.count_by_cell(edges, height, width, sizes)
    return kernels.sort_by_cell(edges, weights.view(np.int32), height, width, _starts(sizes)), sizes


def _span(part: slice) -> tuple[np.ndarray, np.ndarray]:
    return np.array([part.start]), np.array([part.stop - part.start])


def _starts(sizes: np.ndarray) -> np.ndarray:
    return sizes.cumsum().reshape(sizes.shape) - sizes
