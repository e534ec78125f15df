"""The symmetric matrix A of a graph's training edges, and its product with a table of vectors.

An edge adds its weight to A[head, tail] and to A[tail, head], whatever its relation. One thread
sums each row of a product, in an order that the plan alone decides.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.storage.spill import Scratch
from stages.families.common.propagation import kernels
from stages.families.common.propagation.tiles import DiskTiles, resident_entries
from stages.families.common.propagation.workspace import (
    Result,
    Table,
    Workspace,
    aligned_zeros,
    cut,
)

Finish = Callable[[slice, np.ndarray], Result]


class Adjacency(Protocol):
    """`degrees` is a table of one column: the sums of A's rows."""

    space: Workspace
    degrees: Table

    def multiply(self, table: Table, rows: slice, finish: Finish[Result]) -> Iterator[Result]:
        """`finish(block, (A @ table)[block])` for each block of `rows`, in order, on threads.

        `finish` may change its array, and any row of `table` that is no neighbour of `rows`.
        """


def load_adjacency(graph: Graph, space: Workspace) -> Adjacency:
    return _OnDisk(graph, space, space.scratch) if space.scratch else _Resident(graph, space)


def power(degrees: np.ndarray, exponent: float) -> np.ndarray:
    """0 for a node with no edge, whatever the exponent."""
    return np.power(degrees, exponent, out=np.zeros_like(degrees), where=degrees > 0)


class _Resident:
    def __init__(self, graph: Graph, space: Workspace) -> None:
        self.space, self._entries = space, resident_entries(graph)
        sums = np.zeros(space.nodes)
        kernels.add_weights(self._entries, sums, 0)
        self.degrees: Table = sums.astype(np.float32)[:, None]

    def multiply(self, table: Table, rows: slice, finish: Finish[Result]) -> Iterator[Result]:
        def one_block(block: slice) -> Result:
            sums = aligned_zeros(block.stop - block.start, table.shape[1])
            kernels.add_products(self._entries, table, 0, sums, block.start)
            return finish(block, sums)

        return self.space.map(one_block, rows)


class _OnDisk:
    def __init__(self, graph: Graph, space: Workspace, scratch: Scratch) -> None:
        self.space, self._tiles = space, DiskTiles(graph, space.plan, scratch)
        self.degrees = space.new_table(1)
        for stripe, rows in enumerate(self._tiles.stripes):
            sums = np.zeros(rows.stop - rows.start)
            for chunk in range(len(self._tiles.chunks)):
                for entries in self._tiles.runs(stripe, chunk):
                    kernels.add_weights(entries, sums, rows.start)
            self.degrees[rows] = sums[:, None]

    def multiply(self, table: Table, rows: slice, finish: Finish[Result]) -> Iterator[Result]:
        for stripe, held in enumerate(self._tiles.stripes):
            wanted = slice(max(held.start, rows.start), min(held.stop, rows.stop))
            if wanted.start < wanted.stop:
                yield from self._multiply_stripe(table, stripe, wanted, finish)

    def _multiply_stripe(
        self, table: Table, stripe: int, rows: slice, finish: Finish[Result]
    ) -> Iterator[Result]:
        sums = aligned_zeros(rows.stop - rows.start, table.shape[1])
        for chunk in np.flatnonzero(self._tiles.sizes[stripe]).tolist():
            self._add_tile(table, stripe, chunk, sums, rows.start)

        def one_block(block: slice) -> Result:
            # A copy, since a result that viewed the stripe would keep all of it in memory.
            return finish(block, sums[block.start - rows.start : block.stop - rows.start].copy())

        return self.space.map(one_block, rows)

    def _add_tile(
        self, table: Table, stripe: int, chunk: int, sums: np.ndarray, first_row: int
    ) -> None:
        team, columns = self.space.team, self._tiles.chunks[chunk]
        vectors = table[columns]
        shares = cut(slice(0, len(sums)), -(-len(sums) // team.size))

        def add_share(entries: np.ndarray, index: int) -> None:
            share = shares[index]
            first = first_row + share.start
            kernels.add_products(entries, vectors, columns.start, sums[share], first)

        for entries in self._tiles.runs(stripe, chunk):
            team.run(partial(add_share, entries), len(shares))
