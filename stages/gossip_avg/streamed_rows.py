"""One rank's rows: read once into a stream, while their classes and scales are found."""

import math
import time
from collections.abc import Iterator

import numpy as np

from stages.core.fitting.data.reader import Reader
from stages.core.fitting.fit import check_room
from stages.core.fitting.objective import Targets
from stages.core.fitting.scaling import Moments
from stages.core.fitting.scan import Scan
from stages.core.runtime.feature_rows import Matrix
from stages.core.runtime.jit import kernel
from stages.core.runtime.job import Job
from stages.core.runtime.message import Message
from stages.core.runtime.mpi.group import ProcessGroup
from stages.core.storage.spill import Scratch
from stages.gossip_avg.learner import Geometry
from stages.gossip_avg.options import GossipOptions
from stages.gossip_avg.stream import Stream

# A rank's copies of the weights: its learner's, and those for each neighbour or, on rank 0, rank.
_OWN_COPIES, _COPIES_A_RANK = 24, 10


@kernel
def _add_column_sums(
    columns: np.ndarray, values: np.ndarray, sums: np.ndarray, counts: np.ndarray
) -> None:
    """Sum each feature's values and their squares, side by side, and count those not 0."""
    column = 0
    for at in range(len(values)):
        if len(columns):
            column = columns[at]
        value, place = np.float64(values[at]), np.uint64(2 * column)
        sums[place] += value
        sums[place + np.uint64(1)] += value * value
        counts[np.uint64(column)] += value != 0
        column = 0 if column + 1 == len(counts) else column + 1


class StreamedRows:
    """All ranks make theirs together. `seconds` is what the shuffle and the scales have taken."""

    def __init__(
        self,
        reader: Reader,
        options: GossipOptions,
        scratch: Scratch,
        group: ProcessGroup,
        job: Job,
    ) -> None:
        self._group, self._window_bytes = group, job.memory // 8
        self._scan = Scan(reader, group, job.progress)
        self._stream = Stream(scratch, options.seed, group.rank)
        self.seconds = 0.0
        for matrix, targets in self._scan:
            started = time.monotonic()
            self._stream.add(matrix, targets)
            self.seconds += time.monotonic() - started
        self.stats = stats = self._scan.statistics()
        self.objective = stats.objective(options)
        copies = _OWN_COPIES + _COPIES_A_RANK * group.size
        check_room(self.objective, copies, job.memory, reader.data.name)
        started = time.monotonic()
        sums, counts = self._sum_over_ranks(self._column_sums())
        self.values_a_row = float(counts.sum()) / stats.rows
        moments = Moments.of_sums(stats.rows, sums, stats.rows)
        labels = stats.label_mean, math.sqrt(stats.label_variance)
        self.geometry = Geometry.of(
            self.objective, moments, counts / stats.rows, *labels, options.seed
        )
        self.seconds += time.monotonic() - started

    def batches(self, epoch: int, rounds: range) -> Iterator[tuple[Matrix, Targets, np.ndarray]]:
        schema, settle = self.stats.schema, self._scan.settle
        return self._stream.batches(schema, settle, epoch, rounds, self._window_bytes)

    def measure(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """The objective and its gradient on all shards, by one more pass."""
        loss, gradient = np.zeros(1), np.zeros_like(weights)
        for matrix, provisional in self._stream.blocks(self.stats.schema):
            rows, targets = np.arange(len(matrix)), self._scan.settle(provisional)
            loss += self.objective.add_sums(matrix, targets, rows, weights, gradient)
            self._group.check()
        loss, gradient = self._sum_over_ranks([loss, gradient])
        return self.objective.penalised(weights, float(loss[0]), gradient, self.stats.rows)

    def _column_sums(self) -> list[np.ndarray]:
        width = self.objective.features
        sums, counts = np.zeros(2 * width), np.zeros(width)
        for matrix, _ in self._stream.blocks(self.stats.schema):
            _add_column_sums(matrix.columns, matrix.values, sums, counts)
        return [sums, counts]

    def _sum_over_ranks(self, own: list[np.ndarray]) -> list[np.ndarray]:
        parts = self._group.gather(Message(arrays=dict(zip("ab", own, strict=True))))
        totals = {
            key: np.sum([part.arrays[key] for part in parts], axis=0) for key in "ab" if parts
        }
        return list(self._group.broadcast(Message(arrays=totals)).arrays.values())
