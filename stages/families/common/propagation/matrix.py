"""The symmetric matrix A of a graph's training edges, and its product with a table of vectors.

An edge adds its weight to A[head, tail] and to A[tail, head], whatever its relation. One thread
sums each row of a product, in an order that the plan alone decides.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Protocol

import numpy as np

from stages.core.graph.adjacency import BLOCK_ROWS, Adjacency, Entries
from stages.core.graph.graph import Graph
from stages.core.runtime.arrays import equal_rows, starts_of
from stages.core.runtime.job import Job
from stages.core.runtime.memory import blocks
from stages.core.storage.spill import Scratch, Stored
from stages.families.common.propagation.kernels import add_products
from stages.families.common.propagation.workspace import (
    Result,
    Table,
    Workspace,
    aligned_zeros,
    cut,
)

Finish = Callable[[slice, np.ndarray], Result]
# As `Adjacency.entries`.
EntriesOf = Callable[[np.ndarray, int], Iterator[Entries]]


class Matrix(Protocol):
    """`degrees` is a table of one column: the sums of A's rows."""

    space: Workspace
    degrees: Table

    def multiply(self, table: Table, rows: slice, finish: Finish[Result]) -> Iterator[Result]:
        """`finish(block, (A @ table)[block])` for each block of `rows`, in order, on threads.

        `finish` may change its array, and any row of `table` that is no neighbour of `rows`.
        """


def load_matrix(graph: Graph, space: Workspace, job: Job) -> Matrix:
    adjacency = Adjacency.of(graph, "train", job)
    mean_weight = graph.artifact.meta.get("mean_weight", 1.0)
    return matrix_of(adjacency.entries, adjacency.size, mean_weight, space)


def matrix_of(entries_of: EntriesOf, most: int, mean_weight: float, space: Workspace) -> Matrix:
    """The matrix of any entries, of which there are at `most` so many."""
    # While the matrix is loaded, an entry takes about four times the room of an edge in the plan.
    size = max(1, min(16 * BLOCK_ROWS, space.plan.edges_per_read // 4))
    entries = partial(_entries, entries_of, mean_weight, size)
    if space.scratch:
        return _OnDisk(entries, space, space.scratch)
    return _Resident(entries(space.all_rows), most, space)


def power(degrees: np.ndarray, exponent: float) -> np.ndarray:
    """0 for a node with no edge, whatever the exponent."""
    return np.power(degrees, exponent, out=np.zeros_like(degrees), where=degrees > 0)


def _entries(
    entries_of: EntriesOf, mean_weight: float, size: int, rows: slice
) -> Iterator[np.ndarray]:
    """The entries of some rows as `add_products` takes them, in blocks of at most `size`."""
    for low, high in blocks(rows.start, rows.stop, size):
        for nodes, neighbours, _, weights, _ in entries_of(np.arange(low, high), size):
            scaled = np.ones(len(nodes), np.float32) if weights is None else weights / mean_weight
            yield np.column_stack([nodes, neighbours, scaled.view(np.int32)])


def _add_weights(entries: np.ndarray, sums: np.ndarray, first_row: int) -> None:
    own = np.bincount(entries[:, 0] - entries[0, 0], entries[:, 2].view(np.float32))
    sums[entries[0, 0] - first_row :][: len(own)] += own


class _Resident:
    def __init__(self, parts: Iterator[np.ndarray], count: int, space: Workspace) -> None:
        self.space, self._entries = space, np.empty((count, 3), np.int32)
        sums, filled = np.zeros(space.nodes), 0
        for entries in parts:
            self._entries[filled : filled + len(entries)] = entries
            filled += len(entries)
            _add_weights(entries, sums, 0)
        self._entries = self._entries[:filled]
        self.degrees: Table = sums.astype(np.float32)[:, None]

    def multiply(self, table: Table, rows: slice, finish: Finish[Result]) -> Iterator[Result]:
        def one_block(block: slice) -> Result:
            sums = aligned_zeros(block.stop - block.start, table.shape[1])
            add_products(self._entries, table, 0, sums, block.start)
            return finish(block, sums)

        return self.space.map(one_block, rows)


class _OnDisk:
    """The entries are copied tile by tile to a scratch file, so that a product reads each once."""

    def __init__(
        self,
        entries_of: Callable[[slice], Iterator[np.ndarray]],
        space: Workspace,
        scratch: Scratch,
    ) -> None:
        self.space, self.degrees, self._scratch = space, space.new_table(1), scratch
        self._stripes = cut(space.all_rows, space.plan.stripe_rows)
        self._chunks = cut(space.all_rows, space.plan.chunk_rows)
        # For each stripe, its entries in the order of their chunks, and where each chunk's start.
        self._tiles: list[tuple[Stored, np.ndarray]] = []
        for rows in self._stripes:
            sums, sizes = np.zeros(rows.stop - rows.start), np.zeros(len(self._chunks), np.int64)
            for entries in entries_of(rows):
                _add_weights(entries, sums, rows.start)
                sizes += np.bincount(self._chunks_of(entries), minlength=len(sizes))
            self.degrees[rows] = sums[:, None]
            self._tiles.append(self._copy_stripe(entries_of(rows), starts_of(sizes)))

    def _chunks_of(self, entries: np.ndarray) -> np.ndarray:
        """A plan has few chunks, and numpy sorts 16-bit numbers by radix."""
        return (entries[:, 1] // self.space.plan.chunk_rows).astype(np.uint16)

    def _copy_stripe(
        self, parts: Iterator[np.ndarray], starts: np.ndarray
    ) -> tuple[Stored, np.ndarray]:
        stored = self._scratch.reserve((int(starts[-1]), 3), np.dtype(np.int32))
        places = starts.tolist()
        for entries in parts:
            chunks = self._chunks_of(entries)
            for rows in equal_rows(chunks):
                self._scratch.write(stored, entries.take(rows, axis=0), places[chunks[rows[0]]])
                places[chunks[rows[0]]] += len(rows)
        return stored, starts

    def multiply(self, table: Table, rows: slice, finish: Finish[Result]) -> Iterator[Result]:
        for stripe, held in enumerate(self._stripes):
            wanted = slice(max(held.start, rows.start), min(held.stop, rows.stop))
            if wanted.start < wanted.stop:
                yield from self._multiply_stripe(table, stripe, wanted, finish)

    def _multiply_stripe(
        self, table: Table, stripe: int, rows: slice, finish: Finish[Result]
    ) -> Iterator[Result]:
        sums = aligned_zeros(rows.stop - rows.start, table.shape[1])
        stored, starts = self._tiles[stripe]
        for columns, (start, stop) in zip(self._chunks, pairwise(starts.tolist()), strict=True):
            if start < stop:
                tile = stored._replace(offset=stored.position(start), rows=stop - start)
                self._add_tile(tile, table, columns, sums, rows.start)

        def one_block(block: slice) -> Result:
            # A copy, since a result that viewed the stripe would keep all of it in memory.
            return finish(block, sums[block.start - rows.start : block.stop - rows.start].copy())

        return self.space.map(one_block, rows)

    def _add_tile(
        self, tile: Stored, table: Table, columns: slice, sums: np.ndarray, first_row: int
    ) -> None:
        team, vectors = self.space.team, table[columns]

        def add_share(entries: np.ndarray, index: int) -> None:
            """Threads take about as many entries each, and whole rows."""
            places = np.array([index, index + 1]) * len(entries) // team.size
            bounds = entries[places.clip(max=len(entries) - 1), 0] + (places == len(entries))
            low, high = (bounds - first_row).clip(0, len(sums)).tolist()
            add_products(entries, vectors, columns.start, sums[low:high], first_row + low)

        for low, high in blocks(0, tile.rows, self.space.plan.edges_per_read):
            team.run(partial(add_share, self._scratch.gather([tile], [low], [high])), team.size)
