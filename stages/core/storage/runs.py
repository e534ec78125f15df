"""An external sort by 64-bit key, for keys that are spread evenly, as hashes are.

Each block is sorted in memory and appended to a scratch file as a run. The key space is cut
into cells, and the cells into groups that fit in memory. A group is a slice of every run, so
there is no merge. But runs and groups both grow in number with the input. Once the slices get
small, a section of groups at a time is therefore copied, group by group, to a second file.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from stages.core.runtime.arrays import run_starts, starts_of
from stages.core.storage.hashing import string_buffers
from stages.core.storage.spill import Scratch, Stored

CELL_BITS = 12
CELLS = 1 << CELL_BITS
SECTIONS = 16
# Below this mean size of a slice, its reads cost more than one more copy of it.
SMALL_SLICE_BYTES = 16 << 10
_CELL_STARTS = np.arange(CELLS, dtype=np.uint64) << np.uint64(64 - CELL_BITS)
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
# A stored column, or one that follows from those.
Column = int | Callable[["Group"], np.ndarray]


def cell_order(keys: np.ndarray) -> np.ndarray:
    """A run need only be in the order of its cells, which a radix sort finds far sooner."""
    return (keys >> np.uint64(64 - CELL_BITS)).astype(np.uint16).argsort(kind="stable")


def _cost(rows: Any, size: Any) -> Any:
    """The memory that it takes to read, sort and use rows of `size` bytes in all."""
    return 3 * size + 80 * rows


class Run(NamedTuple):
    """`cuts` holds each cell's first row and, with names, its first byte of them."""

    cuts: Stored
    columns: list[Stored]
    name_lengths: Stored | None = None
    name_bytes: Stored | None = None
    # Room for one int32 a row, which `Group.answer` fills.
    answers: Stored | None = None


@dataclass(frozen=True)
class Group:
    """The rows of some cells, in no order. `starts` and `stops` are like each run's `cuts`."""

    cells: range
    scratch: Scratch
    runs: list[Run]
    starts: np.ndarray
    stops: np.ndarray
    after_answer: Callable[[], None] | None = None

    @property
    def rows(self) -> int:
        return int((self.stops - self.starts)[:, 0].sum())

    def column(self, index: Column) -> np.ndarray:
        if callable(index):
            return index(self)
        return self._gather([run.columns[index] for run in self.runs], 0)

    def columns(self) -> list[np.ndarray]:
        return [self.column(index) for index in range(len(self.runs[0].columns))]

    def names(self) -> pa.Array:
        lengths = self._gather([run.name_lengths for run in self.runs], 0)
        data = self._gather([run.name_bytes for run in self.runs], 1)
        offsets = starts_of(lengths, np.int32)
        return pa.StringArray.from_buffers(len(lengths), pa.py_buffer(offsets), pa.py_buffer(data))

    def answer(self, values: np.ndarray) -> None:
        """Store a value for each row in its run's `answers`. Answer all groups, in their order."""
        row = 0
        spans = zip(self.runs, self.starts[:, 0].tolist(), self.stops[:, 0].tolist(), strict=True)
        for run, start, stop in spans:
            if run.answers and stop > start:
                self.scratch.write(run.answers, values[row : row + stop - start], start)
                row += stop - start
        if self.after_answer:
            self.after_answer()

    def pieces(self, rows: int) -> Iterator["Group"]:
        """The same rows, which have no names, `rows` at a time."""
        sizes = self.stops - self.starts
        before = sizes.cumsum(axis=0) - sizes
        for first in range(0, self.rows, rows):
            low, high = (np.clip(edge - before, 0, sizes) for edge in (first, first + rows))
            yield replace(self, starts=self.starts + low, stops=self.starts + high)

    def _gather(self, arrays: list[Any], unit: int) -> np.ndarray:
        starts, stops = self.starts[:, unit].tolist(), self.stops[:, unit].tolist()
        return self.scratch.gather(arrays, starts, stops)


class Runs:
    """Sorted runs of rows. A row is a name, which may be absent, and numeric columns."""

    def __init__(self, scratch: Scratch, read_once: bool = False) -> None:
        """Rows that are `read_once` give their disk back as they are copied to a section."""
        self.scratch, self.read_once = scratch, read_once
        self.runs: list[Run] = []
        self._bytes_before = np.zeros(CELLS + 1, np.int64)
        self._rows_before = np.zeros(CELLS + 1, np.int64)
        self._lock = threading.Lock()

    @property
    def rows(self) -> int:
        return int(self._rows_before[-1])

    def write(
        self,
        sorted_keys: np.ndarray,
        columns: Sequence[np.ndarray],
        names: Any = None,
        answered: bool = False,
    ) -> Run:
        """Spill rows in `cell_order`. Any thread may write; `add` must then keep the run."""
        put, rows = self.scratch.put, len(sorted_keys)
        cuts = [np.append(sorted_keys.searchsorted(_CELL_STARTS), rows)]
        stored, named = [put(column) for column in columns], []
        if names is not None:
            offsets, data = string_buffers(names)
            cuts.append(offsets[cuts[0]])
            named = [put(np.diff(offsets)), put(data)]
        with self._lock:
            self._rows_before += cuts[0]
            self._bytes_before += cuts[0] * sum(each.row_bytes for each in stored) + sum(cuts[1:])
        run = Run(put(np.stack(cuts, axis=1, dtype=np.int32)), stored, *named)
        answers = self.scratch.reserve([rows], np.dtype(np.int32)) if answered else None
        return run._replace(answers=answers)

    def add(self, run: Run) -> None:
        self.runs.append(run)

    def groups(
        self, budget: int, start: int = 0, stop: int = CELLS, mapper: Mapper = map
    ) -> Iterator[Group]:
        """The groups in key order. Each costs about `budget` bytes, or more if one cell does."""
        spans = list(self._spans(budget, start, stop))
        size = self._bytes_before[stop] - self._bytes_before[start]
        direct = size >= SMALL_SLICE_BYTES * len(spans) * len(self.runs)
        direct |= len(self.runs) <= SECTIONS
        count = min(len(spans), 1 if direct else SECTIONS)
        for index in range(count):
            section = spans[index * len(spans) // count : (index + 1) * len(spans) // count]
            bounds = self._bounds([section[0].start, *(cells.stop for cells in section)])
            if direct or len(section) == 1:
                for at, cells in enumerate(section):
                    yield Group(cells, self.scratch, self.runs, bounds[:, at], bounds[:, at + 1])
            else:
                yield from _Section(self, bounds, budget // 4, mapper).groups(section)

    def bounded_groups(
        self, budget: int, sort_columns: Sequence[Column], mapper: Mapper = map
    ) -> Iterator[Group]:
        """Like `groups`, for rows without names whose keys may crowd into a cell, or repeat.

        The groups are in the order of `sort_columns`: the key, then integers or floats from 0 up.
        """
        for group in self.groups(budget, mapper=mapper):
            most = max(1, budget // _cost(1, sum(each.row_bytes for each in self.runs[0].columns)))
            if group.rows <= most:
                yield group
            elif finer := _spread(group, most, sort_columns):
                yield from finer.bounded_groups(budget, sort_columns, mapper)
            else:
                yield from group.pieces(most)

    def _spans(self, budget: int, start: int, stop: int) -> Iterator[range]:
        cost = _cost(self._rows_before, self._bytes_before)
        while start < stop:
            end = int(cost.searchsorted(cost[start] + budget, "right")) - 1
            end = min(stop, max(end, start + 1))
            if cost[end] > cost[start]:
                yield range(start, end)
            start = end

    def _bounds(self, cells: list[int]) -> np.ndarray:
        """Each run's `cuts` at these cells."""
        places = np.array(cells) - cells[0]
        cuts = (self.scratch.gather([run.cuts], cells[:1], [cells[-1] + 1]) for run in self.runs)
        return np.array([each[places] for each in cuts], np.int64)


def sorting_order(keys: np.ndarray, *ties: np.ndarray) -> np.ndarray:
    """The order of the keys, with equal ones in that of each of `ties` in turn.

    Where few keys are equal, this is several times quicker than `np.lexsort`.
    """
    order = keys.argsort()
    if ties:
        repeats = np.diff(keys[order]) == 0
        tied = np.flatnonzero(np.append(repeats, False) | np.append(False, repeats))
        rows = order[tied]
        order[tied] = rows[np.lexsort([each[rows] for each in (*ties[::-1], keys)])]
    return order


def _ordered_bits(values: np.ndarray) -> np.ndarray:
    """Floats of 0 or more are in the order of their bits."""
    if values.dtype.kind == "f":
        return np.abs(values).view(f"u{values.itemsize}").astype(np.uint64)
    if values.dtype.kind == "i":
        return values.astype(np.uint64) ^ np.uint64(1 << 63)
    return values


def _spread(group: Group, rows: int, sort_columns: Sequence[Column]) -> Runs | None:
    """Spill a group again over all cells, by the first column that varies. None if none does."""
    for index in sort_columns:
        pieces = (_ordered_bits(piece.column(index)) for piece in group.pieces(rows))
        ranges = [(int(values.min()), int(values.max())) for values in pieces]
        low, high = min(low for low, _ in ranges), max(high for _, high in ranges)
        if low == high:
            continue
        finer, shift = Runs(Scratch(group.scratch.folder)), 64 - (high - low).bit_length()
        for piece in group.pieces(rows):
            keys = (_ordered_bits(piece.column(index)) - np.uint64(low)) << np.uint64(shift)
            columns, order = piece.columns(), cell_order(keys)
            finer.add(finer.write(keys[order], [each.take(order, axis=0) for each in columns]))
        return finer
    return None


class _Section:
    """Several groups, copied to a file of their own in which each is one slice."""

    def __init__(self, source: Runs, bounds: np.ndarray, batch_bytes: int, mapper: Mapper) -> None:
        self._source, self._bounds = source, bounds
        self._batch_bytes, self._mapper = batch_bytes, mapper
        self._scratch = Scratch(source.scratch.folder)
        self._totals = (bounds - bounds[:, :1]).sum(axis=0, keepdims=True)

    def groups(self, spans: list[range]) -> Iterator[Group]:
        runs, totals = self._source.runs, self._totals
        columns = zip(*(run.columns for run in runs), strict=True)
        copy = Run(runs[0].cuts, [self._copy(arrays, 0) for arrays in columns])
        if runs[0].name_bytes:
            lengths = self._copy([run.name_lengths for run in runs], 0)
            data = self._copy([run.name_bytes for run in runs], 1)
            copy = copy._replace(name_lengths=lengths, name_bytes=data)
        send_back = None
        if runs[0].answers:
            copy = copy._replace(answers=self._reserve(runs[0].answers, 0))
            send_back = partial(self._move, [run.answers for run in runs], copy.answers, 0, True)
        for at, cells in enumerate(spans):
            after = send_back if cells is spans[-1] else None
            yield Group(cells, self._scratch, [copy], totals[:, at], totals[:, at + 1], after)

    def _reserve(self, like: Stored, unit: int) -> Stored:
        return self._scratch.reserve((int(self._totals[0, -1, unit]), *like.row_shape), like.dtype)

    def _copy(self, arrays: Sequence[Any], unit: int) -> Stored:
        copy = self._reserve(arrays[0], unit)
        self._move(arrays, copy, unit, back=False)
        if self._source.read_once:
            for each, bounds in zip(arrays, self._bounds[:, :, unit].tolist(), strict=True):
                self._source.scratch.release(each, bounds[0], bounds[-1])
        return copy

    def _move(self, arrays: Sequence[Any], copy: Any, unit: int, back: bool) -> None:
        """One array of every run to `copy`, or back. A batch of runs is regrouped in memory."""
        bounds, source = self._bounds[:, :, unit], self._source.scratch
        sizes = np.diff(bounds, axis=1) * copy.row_bytes
        places = copy.position(self._totals[0, :-1, unit]) + sizes.cumsum(axis=0) - sizes

        def move(batch: slice) -> None:
            own = sizes[batch]
            ends = own.T.cumsum().reshape(own.T.shape)
            buffer = np.empty(ends[-1, -1], np.uint8).data
            starts = ends - own.T
            by_group = [
                ([buffer[start:end]], place)
                for start, end, place in zip(
                    starts[:, 0], ends[:, -1], places[batch.start], strict=True
                )
            ]
            by_run = (
                ([buffer[start:end] for start, end in zip(*span, strict=True)], each.position(row))
                for each, row, *span in zip(
                    arrays[batch],
                    bounds[batch, 0].tolist(),
                    starts.T.tolist(),
                    ends.T.tolist(),
                    strict=True,
                )
            )
            for views, place in by_group if back else by_run:
                (self._scratch if back else source).read_views(views, place)
            for views, place in by_run if back else by_group:
                (source if back else self._scratch).write_views(views, place)

        batch_of_run = sizes.sum(axis=1).cumsum() // self._batch_bytes
        cuts = [0, *run_starts(batch_of_run)[1:].tolist(), len(arrays)]
        for _ in self._mapper(move, (slice(*pair) for pair in pairwise(cuts))):
            pass
