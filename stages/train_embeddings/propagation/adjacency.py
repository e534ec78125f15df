"""The symmetric matrix A of a graph's training edges, and its product with a table of vectors.

An edge adds its weight to A[head, tail] and to A[tail, head], whatever its relation. One thread
sums each row of a product, in the order of the stored edges.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.storage.spill import Stored
from stages.train_embeddings.propagation import kernels
from stages.train_embeddings.propagation.workspace import (
    Result,
    Table,
    Workspace,
    aligned_zeros,
    cut,
)


def power(degrees: np.ndarray, exponent: float) -> np.ndarray:
    """0 for a node with no edge, whatever the exponent."""
    return np.power(degrees, exponent, out=np.zeros_like(degrees), where=degrees > 0)


class Adjacency:
    """`degrees` is a table of one column: the sums of A's rows."""

    def __init__(self, graph: Graph, space: Workspace) -> None:
        self.space = space
        self._stripes = cut(space.all_rows, space.plan.stripe_rows)
        self._chunks = cut(space.all_rows, space.plan.chunk_rows)
        # By stripe and chunk: runs of entries, each in the order of its rows.
        self._tiles: dict[tuple[int, int], list[np.ndarray | Stored]] = defaultdict(list)
        for part in cut(slice(0, graph.edge_count("train")), space.plan.edges_per_read):
            self._add(self._read_entries(graph, part))
        self.degrees = self._sum_rows()

    def multiply(
        self, table: Table, rows: slice, finish: Callable[[slice, np.ndarray], Result]
    ) -> Iterator[Result]:
        """`finish(block, (A @ table)[block])` for each block of `rows`, in order, on threads.

        `finish` may change its array, and any row of `table` that is no neighbour of `rows`.
        """
        if isinstance(table, np.ndarray):
            yield from self.space.map(partial(self._resident_block, table, finish), rows)
            return
        for index, stripe in enumerate(self._stripes):
            wanted = slice(max(stripe.start, rows.start), min(stripe.stop, rows.stop))
            if wanted.start < wanted.stop:
                yield from self._stripe_blocks(table, index, wanted, finish)

    def _resident_block(
        self, table: np.ndarray, finish: Callable[[slice, np.ndarray], Result], block: slice
    ) -> Result:
        sums = aligned_zeros(block.stop - block.start, table.shape[1])
        for entries in self._runs(0, 0):
            kernels.add_products(entries, table, 0, sums, block.start)
        return finish(block, sums)

    def _stripe_blocks(
        self, table: Table, stripe: int, rows: slice, finish: Callable[[slice, np.ndarray], Result]
    ) -> Iterator[Result]:
        sums = aligned_zeros(rows.stop - rows.start, table.shape[1])
        for chunk in range(len(self._chunks)):
            if (stripe, chunk) in self._tiles:
                self._add_tile(table, stripe, chunk, sums, rows.start)

        def finish_block(block: slice) -> Result:
            # A copy, since a result that viewed the stripe would keep all of it in memory.
            return finish(block, sums[block.start - rows.start : block.stop - rows.start].copy())

        yield from self.space.map(finish_block, rows)

    def _add_tile(
        self, table: Table, stripe: int, chunk: int, sums: np.ndarray, first_row: int
    ) -> None:
        team, columns = self.space.team, self._chunks[chunk]
        vectors = table[columns]
        shares = cut(slice(0, len(sums)), -(-len(sums) // team.size))

        def add_share(entries: np.ndarray, index: int) -> None:
            share = shares[index]
            first = first_row + share.start
            kernels.add_products(entries, vectors, columns.start, sums[share], first)

        for entries in self._runs(stripe, chunk):
            team.run(partial(add_share, entries), len(shares))

    def _read_entries(self, graph: Graph, part: slice) -> np.ndarray:
        starts, sizes = np.array([part.start]), np.array([part.stop - part.start])
        edges = graph.read_edges("train", starts, sizes)
        weights = graph.read_weights(starts, sizes).astype(np.float32, copy=False)
        return kernels.sort_by_row(edges, weights.view(np.int32), self.space.plan.stripe_rows)

    def _add(self, entries: np.ndarray) -> None:
        plan, scratch = self.space.plan, self.space.scratch
        if not scratch:
            self._tiles[0, 0].append(entries)
            return
        sizes = np.zeros((len(self._stripes), len(self._chunks)), np.int64)
        entries = kernels.sort_by_tile(entries, plan.stripe_rows, plan.chunk_rows, sizes)
        for stripe, chunk in np.argwhere(sizes).tolist():
            run, entries = np.split(entries, [sizes[stripe, chunk]])
            self._tiles[stripe, chunk].append(scratch.put(run))

    def _runs(self, stripe: int, chunk: int) -> Iterator[np.ndarray]:
        for run in self._tiles.get((stripe, chunk), []):
            if isinstance(run, Stored):
                assert self.space.scratch
                run = self.space.scratch.get(run)
            yield run

    def _sum_rows(self) -> Table:
        degrees = self.space.new_table(1)
        for stripe, rows in enumerate(self._stripes):
            sums = np.zeros(rows.stop - rows.start)
            for chunk in range(len(self._chunks)):
                for entries in self._runs(stripe, chunk):
                    kernels.add_weights(entries, sums, rows.start)
            degrees[rows] = sums[:, None]
        return degrees
