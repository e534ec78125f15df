"""What a FIT keeps of the rows that it was fitted on, to know them again when it is scored."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from stages.core.fitting.data.holdout import Holdout
from stages.core.runtime.arrays import find
from stages.core.runtime.feature_rows import Matrix
from stages.core.runtime.jit import kernel
from stages.core.storage.hashing import mix

# Up to this many fitted nodes or rows are all known again, and beyond that a fair sample of them.
_SKETCH_SIZE = 1 << 16
COUNTED_INDICES = 256


@dataclass(frozen=True)
class FittedRows:
    """`files` are signatures, and `vector_ids` those of the MODEL that the rows are from.

    `nodes` and `rows` are each a `sketch`, and `index_counts` is from `count_indices`.
    """

    files: list[str]
    holdout: float | None
    seed: int
    nodes: np.ndarray
    index_counts: np.ndarray
    rows: np.ndarray
    vector_ids: list[str]

    @property
    def divider(self) -> Holdout | None:
        return Holdout(self.holdout, self.seed, self.files) if self.holdout else None


@dataclass
class FittedAgain:
    """Counts the scored rows that have a fitted row's features, in whatever file they come.

    Honest rows may have them too, about as often as the fitted rows have each other's.
    """

    fitted: np.ndarray
    compared: int = 0
    found: int = 0

    def add(self, features: Matrix) -> None:
        if len(self.fitted):
            hashes = row_hashes(features)
            if len(self.fitted) == _SKETCH_SIZE:
                hashes = hashes[hashes <= self.fitted[-1]]
            self.compared += len(hashes)
            self.found += int(find(self.fitted, hashes)[1].sum())

    @property
    def is_beyond_chance(self) -> bool:
        counts = np.unique(self.fitted, return_counts=True)[1]
        expected = self.compared * (counts[counts > 1].sum() + 1) / (len(self.fitted) + 1)
        # Other rows need not be distributed quite as the fitted ones are.
        leeway = min(expected, self.compared - expected) / 2
        return self.found > expected + leeway + 4 * expected**0.5 + 1


def sketch(hashes: list[np.ndarray]) -> np.ndarray:
    """The lowest of the hashes, in order. The first array may be a sketch already."""
    if len(hashes[0]) == _SKETCH_SIZE:
        hashes = [hashes[0], *(each[each < hashes[0].max()] for each in hashes[1:])]
    return np.sort(np.concatenate(hashes))[:_SKETCH_SIZE]


def row_hashes(features: Matrix) -> np.ndarray:
    """A hash of each row's values as float32, so that text and Parquet agree."""
    sums = np.empty(len(features), np.uint64)
    with np.errstate(over="ignore"):
        bits = features.values.astype(np.float32, copy=False).view(np.uint32)
    salts = _salts(max(features.width, 1).bit_length())
    _sum_salted(features.starts, features.columns, bits, salts, sums)
    return mix(sums)


@cache
def _salts(bits: int) -> np.ndarray:
    """An odd number for each column, or past 65,536 for several."""
    return mix(np.arange(1 << min(bits, 16), dtype=np.uint64)) | np.uint64(1)


@kernel
def _sum_salted(
    starts: np.ndarray, columns: np.ndarray, bits: np.ndarray, salts: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(out)):
        total = np.uint64(0)
        for at in range(starts[row], starts[row + 1]):
            column = np.int64(columns[at]) if len(columns) else at - starts[row]
            total += np.uint64(bits[at]) * (
                salts[column & (len(salts) - 1)] + np.uint64(2 * column)
            )
        out[row] = total


def count_indices(features: Matrix) -> np.ndarray:
    """How many sparse rows have each of the lowest indices."""
    return np.bincount(features.columns[features.columns < COUNTED_INDICES], None, COUNTED_INDICES)
