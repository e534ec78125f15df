"""An external sort by 64-bit key, for keys that are spread evenly, as hashes are.

Each block is sorted in memory and appended to a scratch file as a run. The key space is cut
into cells, so any range of cells can be read back from all runs, with no merge.
"""

import os
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from stages.core.storage.hashing import string_buffers
from stages.core.storage.npy import as_bytes, read_exactly

CELL_BITS = 12
CELLS = 1 << CELL_BITS
_CELL_STARTS = np.arange(CELLS, dtype=np.uint64) << np.uint64(64 - CELL_BITS)


def cell_of(key: int) -> int:
    return int(key) >> (64 - CELL_BITS)


class Stored(NamedTuple):
    """Where an array lies in a scratch file."""

    offset: int
    rows: int
    row_shape: tuple[int, ...]
    dtype: np.dtype

    def position(self, row: int) -> int:
        return self.offset + row * self.row_bytes

    @property
    def row_bytes(self) -> int:
        return self.dtype.itemsize * (self.row_shape[0] if self.row_shape else 1)


class Scratch:
    """Arrays in one nameless file, which vanishes with the process. Threads may share it."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._size = 0
        self._lock = threading.Lock()

    def close(self) -> None:
        self._file.close()

    def reserve(self, shape: Sequence[int], dtype: np.dtype) -> Stored:
        with self._lock:
            stored = Stored(self._size, shape[0], tuple(shape[1:]), dtype)
            # Aligned, since the next array may be mapped.
            self._size = -(-stored.position(stored.rows) // 8) * 8
        return stored

    def write(self, stored: Stored, rows: np.ndarray, start: int = 0) -> None:
        rest, offset = as_bytes(np.ascontiguousarray(rows)), stored.position(start)
        try:
            while rest:
                count = os.pwrite(self._file.fileno(), rest, offset)
                rest, offset = rest[count:], offset + count
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._folder)) from error

    def put(self, array: np.ndarray) -> Stored:
        stored = self.reserve(array.shape, array.dtype)
        self.write(stored, array)
        return stored

    def mapped(self, stored: Stored, writable: bool = False) -> np.ndarray:
        """The pages count as the process's memory, but the system can drop them."""
        shape, mode = (stored.rows, *stored.row_shape), "r+" if writable else "r"
        if not stored.rows:
            return np.zeros(shape, stored.dtype)
        return np.asarray(np.memmap(self._file, stored.dtype, mode, stored.offset, shape))  # type: ignore[call-overload]

    def get(self, stored: Stored) -> np.ndarray:
        return self.gather([stored], [0], [stored.rows])

    def gather(
        self, arrays: Sequence[Stored], starts: Sequence[int], stops: Sequence[int]
    ) -> np.ndarray:
        """Rows `start:stop` of each of `arrays`, joined."""
        out = np.empty((sum(stops) - sum(starts), *arrays[0].row_shape), arrays[0].dtype)
        row = 0
        for stored, start, stop in zip(arrays, starts, stops, strict=True):
            if stop > start:
                part = out[row : row + stop - start]
                read_exactly(self._file.fileno(), part, stored.position(start))
                row += stop - start
        return out


class Run(NamedTuple):
    cuts: np.ndarray
    columns: list[Stored]
    name_cuts: np.ndarray
    name_lengths: Stored
    name_bytes: Stored


class Runs:
    """Sorted runs of rows. A row is a name, which may be absent, and numeric columns."""

    def __init__(self, scratch: Scratch) -> None:
        self.scratch = scratch
        self.runs: list[Run] = []
        self._bytes_before = np.zeros(CELLS + 1, np.int64)
        self._rows_before = np.zeros(CELLS + 1, np.int64)

    @property
    def rows(self) -> int:
        return int(self._rows_before[-1])

    def write(
        self, sorted_keys: np.ndarray, columns: Sequence[np.ndarray], names: Any = None
    ) -> Run:
        """Spill rows that are in key order. Any thread may write; `add` then keeps the run."""
        cuts = np.append(sorted_keys.searchsorted(_CELL_STARTS), len(sorted_keys)).astype(np.int32)
        offsets, data = string_buffers(pa.array([], pa.string()) if names is None else names)
        return Run(
            cuts,
            [self.scratch.put(column) for column in columns],
            offsets if names is None else offsets[cuts],
            self.scratch.put(np.diff(offsets)),
            self.scratch.put(data),
        )

    def add(self, run: Run) -> None:
        self.runs.append(run)
        self._rows_before += run.cuts
        row_bytes = sum(column.row_bytes for column in run.columns)
        self._bytes_before += run.cuts.astype(np.int64) * row_bytes + run.name_cuts

    def groups(self, budget: int, start: int = 0, stop: int = CELLS) -> Iterator[range]:
        """Ranges of cells that each take about `budget` bytes to read, sort and use."""
        cost = 3 * self._bytes_before + 80 * self._rows_before
        while start < stop:
            end = int(cost.searchsorted(cost[start] + budget, "right")) - 1
            end = min(stop, max(end, start + 1))
            if cost[end] > cost[start]:
                yield range(start, end)
            start = end

    def spans(self, cells: range) -> tuple[list[int], list[int]]:
        """Each run's first row in `cells`, and each run's first row after them."""
        return (
            [int(run.cuts[cells.start]) for run in self.runs],
            [int(run.cuts[cells.stop]) for run in self.runs],
        )

    def column(self, index: int, cells: range) -> np.ndarray:
        return self.scratch.gather([run.columns[index] for run in self.runs], *self.spans(cells))

    def names(self, cells: range) -> pa.Array:
        lengths = self.scratch.gather([run.name_lengths for run in self.runs], *self.spans(cells))
        data = self.scratch.gather(
            [run.name_bytes for run in self.runs],
            [int(run.name_cuts[cells.start]) for run in self.runs],
            [int(run.name_cuts[cells.stop]) for run in self.runs],
        )
        offsets = np.concatenate([[0], lengths.cumsum()], dtype=np.int32)
        return pa.StringArray.from_buffers(len(lengths), pa.py_buffer(offsets), pa.py_buffer(data))
