"""A shard in a scratch file, read back in shuffled windows, so that memory stays flat.

A window takes a slice of every block. So it is a fair sample even of a file sorted by label.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from stages.core.fitting.objective import Targets
from stages.core.fitting.scan import Schema
from stages.core.graph.graph import share_of_slices
from stages.core.runtime.feature_rows import Matrix
from stages.core.storage.spill import Scratch, Stored

# A window that stays in the processor's cache is quick to read in any order.
_WINDOW_BYTES = 4 << 20
_LEAST_SLICE_BYTES = 1 << 15
# The random streams.
_BLOCK_ORDER, _WINDOW_ORDER, _ROW_ORDER = range(3)


class _Stored(NamedTuple):
    """A matrix in the scratch file. Dense rows need neither starts nor columns."""

    rows: int
    width: int
    values: Stored
    starts: Stored | None = None
    columns: Stored | None = None


class _Block(NamedTuple):
    features: _Stored
    targets: _Stored


class Stream:
    def __init__(self, scratch: Scratch, seed: int, rank: int) -> None:
        self._scratch, self._address = scratch, [seed, rank]
        self._blocks: list[_Block] = []
        self._bytes = 0

    def add(self, matrix: Matrix, targets: Matrix) -> None:
        order = self._generator(_BLOCK_ORDER, len(self._blocks)).permutation(len(matrix))
        self._blocks.append(_Block(self._put(matrix.take(order)), self._put(targets.take(order))))
        self._bytes += matrix.nbytes

    def _put(self, matrix: Matrix) -> _Stored:
        sparse = () if matrix.is_dense else (matrix.starts, matrix.columns)
        return _Stored(len(matrix), matrix.width, *map(self._scratch.put, (matrix.values, *sparse)))

    def _generator(self, *address: int) -> np.random.Generator:
        return np.random.default_rng([*self._address, *address])

    def blocks(self, schema: Schema) -> Iterator[tuple[Matrix, Matrix]]:
        """All rows, as they were stored."""
        for block in self._blocks:
            yield self._read([(block, 0, block.targets.rows)], schema)

    def batches(
        self,
        schema: Schema,
        settle: Callable[[Matrix], Targets],
        epoch: int,
        rounds: range,
        most_bytes: int,
    ) -> Iterator[tuple[Matrix, Targets, np.ndarray]]:
        """(matrix, targets, rows) for each of an epoch's `rounds`, which may start late.

        Every round takes the same share of the shard, so that shards of any length end together.
        """
        wanted = min(most_bytes, max(_WINDOW_BYTES, len(self._blocks) * _LEAST_SLICE_BYTES))
        windows, count = max(1, min(rounds.stop, -(-self._bytes // wanted))), rounds.stop
        for place, window in enumerate(
            self._generator(_WINDOW_ORDER, epoch).permutation(windows).tolist()
        ):
            first, stop = count * place // windows, count * (place + 1) // windows
            if stop <= rounds.start:
                continue
            matrix, provisional = self._read(self._slices(window, windows), schema)
            targets = settle(provisional)
            order = self._generator(_ROW_ORDER, epoch, place).permutation(len(matrix))
            cuts = (np.arange(stop - first + 1) * len(order) // (stop - first)).tolist()
            for own in range(max(0, rounds.start - first), stop - first):
                yield matrix, targets, order[cuts[own] : cuts[own + 1]]

    def _slices(self, window: int, windows: int) -> list[tuple[_Block, int, int]]:
        sizes = np.array([block.targets.rows for block in self._blocks], np.int64)
        starts, sizes = share_of_slices(np.zeros_like(sizes), sizes, window, windows)
        shares = zip(self._blocks, starts.tolist(), sizes.tolist(), strict=True)
        return [(block, start, start + size) for block, start, size in shares if size]

    def _read(self, slices: list[tuple[_Block, int, int]], schema: Schema) -> tuple[Matrix, Matrix]:
        features = [self._get(block.features, low, high) for block, low, high in slices]
        targets = [self._get(block.targets, low, high) for block, low, high in slices]
        joined = Matrix.joined(features, schema.first_index + schema.features)
        return joined.within(schema.first_index, schema.features), Matrix.joined(targets, 1)

    def _get(self, stored: _Stored, low: int, high: int) -> Matrix:
        def part(array: Stored, start: int, stop: int) -> np.ndarray:
            return self._scratch.gather([array], [start], [stop])

        if not stored.starts or not stored.columns:
            values = part(stored.values, low * stored.width, high * stored.width)
            return Matrix.of_dense(values.reshape(-1, stored.width))
        starts = part(stored.starts, low, high + 1)
        span = int(starts[0]), int(starts[-1])
        columns, values = part(stored.columns, *span), part(stored.values, *span)
        return Matrix(starts - span[0], columns, values, stored.width)
