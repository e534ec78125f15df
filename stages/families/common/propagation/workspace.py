"""Tables with a row for each node, in memory or on disk, and threads that take them by blocks."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from stages.core.runtime.arrays import between
from stages.core.runtime.memory import blocks
from stages.core.runtime.threads import Team
from stages.core.storage.spill import Scratch
from stages.families.common.propagation.plan import Plan

Result = TypeVar("Result")
_CACHE_LINE = 64


def cut(rows: slice, size: int) -> list[slice]:
    return [slice(*block) for block in blocks(rows.start, rows.stop, size)]


def aligned_zeros(rows: int, width: int) -> np.ndarray:
    """A row that starts on a cache line spans the fewest of them."""
    room = np.zeros(rows * width + _CACHE_LINE // 4, np.float32)
    skip = -room.ctypes.data % _CACHE_LINE // 4
    return room[skip : skip + rows * width].reshape(rows, width)


class DiskTable:
    """A table that is read and assigned by slices of rows, as an array is."""

    def __init__(self, scratch: Scratch, rows: int, width: int) -> None:
        self.shape = rows, width
        self._scratch = scratch
        self._stored = scratch.reserve(self.shape, np.dtype(np.float32))
        # Writing the last row makes the file long enough for all others to read as zeros.
        self[rows - 1 : rows] = np.zeros((1, width), np.float32)

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self._scratch.gather([self._stored], [rows.start], [rows.stop])

    def __setitem__(self, rows: slice, values: np.ndarray) -> None:
        self._scratch.write(self._stored, values.astype(np.float32, copy=False), rows.start)


class SlabTable:
    """A table in slabs of a few columns each, so that all rows of one slab fit in memory."""

    def __init__(self, space: "Workspace", rows: int, width: int, slab_width: int) -> None:
        self.shape, self.columns = (rows, width), cut(slice(0, width), slab_width)
        own = replace(space, nodes=rows)
        self.slabs = [own.new_table(each.stop - each.start) for each in self.columns]

    def slab(self, index: int) -> np.ndarray:
        return self.slabs[index][0 : self.shape[0]]

    def __getitem__(self, rows: slice) -> np.ndarray:
        return np.hstack([slab[rows] for slab in self.slabs])

    def __setitem__(self, rows: slice, values: np.ndarray) -> None:
        for slab, columns in zip(self.slabs, self.columns, strict=True):
            slab[rows] = values[:, columns]


# Rows that were read may be a view or a copy, so they are changed only by assigning them.
Table = np.ndarray | DiskTable | SlabTable


@dataclass(frozen=True)
class Workspace:
    """`scratch` is None when all is resident."""

    nodes: int
    plan: Plan
    team: Team
    scratch: Scratch | None

    @property
    def all_rows(self) -> slice:
        return slice(0, self.nodes)

    def new_table(self, width: int) -> Table:
        """A table of zeros."""
        if self.scratch:
            return DiskTable(self.scratch, self.nodes, width)
        return aligned_zeros(self.nodes, width)

    def filled(self, width: int, rows_of: Callable[[slice], np.ndarray]) -> Table:
        table = self.new_table(width)

        def fill(block: slice) -> None:
            table[block] = rows_of(block)

        self.run(fill, self.all_rows)
        return table

    def take(
        self, rows_of: Callable[[slice], np.ndarray], nodes: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Blocks of places among some sorted nodes, each with those nodes' rows."""

        def one_block(block: slice) -> tuple[slice, np.ndarray] | None:
            own = between(nodes, block.start, block.stop)
            return (own, rows_of(block)[nodes[own] - block.start]) if own.start < own.stop else None

        return filter(None, self.map(one_block, self.all_rows))

    def gather(
        self, width: int, rows_of: Callable[[slice], np.ndarray], nodes: np.ndarray
    ) -> np.ndarray:
        out = np.empty((len(nodes), width), np.float32)
        for own, rows in self.take(rows_of, nodes):
            out[own] = rows
        return out

    def map(self, function: Callable[[slice], Result], rows: slice) -> Iterator[Result]:
        """`function` of each block of `rows`, in order."""
        return self.team.map(function, cut(rows, self.plan.block_rows))

    def run(self, task: Callable[[slice], None], rows: slice) -> None:
        parts = cut(rows, self.plan.block_rows)
        self.team.run(lambda index: task(parts[index]), len(parts))


@contextmanager
def open_workspace(nodes: int, plan: Plan, team: Team, folder: Path) -> Iterator[Workspace]:
    with ExitStack() as stack:
        scratch = None if plan.resident else stack.enter_context(closing(Scratch(folder)))
        yield Workspace(nodes, plan, team, scratch)
