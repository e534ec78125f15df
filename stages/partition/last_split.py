"""`--split-by last`: each head's last edge is for test, and the one before it for validation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stages.core.runtime.arrays import run_starts
from stages.core.runtime.memory import blocks
from stages.core.storage.spill import Scratch
from stages.core.tables.times import SECOND
from stages.partition.spilling import SpilledEdges

# A head's count of edges, and the time and the row of its last two.
_HEAD_BYTES = 40
# With fewer, none would be left to train on.
LEAST_EDGES = 3


class _Events(NamedTuple):
    """The edges of a block whose heads lie in one range. `places` are theirs in the block."""

    places: np.ndarray
    heads: np.ndarray
    times: np.ndarray
    rows: np.ndarray

    def filter(self, keep: np.ndarray) -> "_Events":
        return _Events(*(column[keep] for column in self))


class _LastTwo:
    """For each head of a range, the time and the row of the edge before its last, and its last."""

    def __init__(self, heads: int) -> None:
        self.counts = np.zeros(heads, np.int64)
        self._times, self._rows = np.full((2, heads, 2), np.iinfo(np.int64).min)

    def add(self, events: _Events) -> None:
        own, counts = np.unique(events.heads, return_counts=True)
        self.counts[own] += counts
        heads = np.append(own.repeat(2), events.heads)
        times = np.append(self._times[own], events.times)
        rows = np.append(self._rows[own], events.rows)
        last = np.lexsort((rows, times, heads))[np.add.outer((counts + 2).cumsum(), [-2, -1])]
        self._times[own], self._rows[own] = times[last], rows[last]

    def splits(self, events: _Events) -> np.ndarray:
        """Each edge's split, by its number: how many of its head's last two it has reached."""
        times, rows = self._times[events.heads].T, self._rows[events.heads].T
        reached = (events.times > times) | ((events.times == times) & (events.rows >= rows))
        return reached.sum(axis=0) * (self.counts[events.heads] >= LEAST_EDGES)


@dataclass(frozen=True)
class LastSplit:
    """It goes through the heads in ranges that fit `memory`."""

    scratch: Scratch
    ends_of: Callable[[SpilledEdges], np.ndarray]
    nodes: int
    memory: int

    @staticmethod
    def held_out(splits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return splits == 1, splits == 2

    def mark(self, edges: Sequence[SpilledEdges], low_edges: Sequence[SpilledEdges]) -> int:
        """Give each row's split as its `holdout_keys`. Returns the count of heads with a test.

        A row that is below `--min-weight`, or weighs nothing, is never one of the last two.
        """
        tested = 0
        for low, high in self._ranges():
            last = _LastTwo(high - low)
            for block in edges:
                events = self._events(block, low, high)
                if block.weights:
                    events = events.filter(self.scratch.get(block.weights)[events.places] > 0)
                last.add(events)
            for block in (*edges, *low_edges):
                assert block.holdout_keys
                splits, events = (
                    self.scratch.get(block.holdout_keys),
                    self._events(block, low, high),
                )
                splits[events.places] = last.splits(events)
                self.scratch.write(block.holdout_keys, splits)
            tested += int((last.counts >= LEAST_EDGES).sum())
        return tested

    def with_positions(self, edges: Sequence[SpilledEdges]) -> list[SpilledEdges]:
        """The blocks with each edge's place among its head's edges as its time, from 0."""
        put = self.scratch.put
        positions = [put(np.zeros(block.relations.rows, np.int64)) for block in edges]
        for low, high in self._ranges():
            counts = np.zeros(high - low, np.int64)
            for block, stored in zip(edges, positions, strict=True):
                events, times = self._events(block, low, high), self.scratch.get(stored)
                order = events.heads.argsort(kind="stable")
                starts = run_starts(heads := events.heads[order])
                sizes = np.diff(starts, append=len(heads))
                before = counts[heads] + np.arange(len(heads)) - starts.repeat(sizes)
                times[events.places[order]] = before * SECOND
                counts[heads[starts]] += sizes
                self.scratch.write(stored, times)
        return [each._replace(times=own) for each, own in zip(edges, positions, strict=True)]

    def _ranges(self) -> list[tuple[int, int]]:
        return list(blocks(0, self.nodes, max(1, self.memory // _HEAD_BYTES)))

    def _events(self, block: SpilledEdges, low: int, high: int) -> _Events:
        assert block.rows
        heads, rows = self.ends_of(block)[0], self.scratch.get(block.rows)
        times = self.scratch.get(block.times) if block.times else np.zeros_like(rows)
        events = _Events(np.arange(len(heads)), heads - low, times, rows)
        return events.filter((low <= heads) & (heads < high))
