"""Which of a shard's rows a batch takes, and which it shares with the batches beside it."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from stages.optimize_qn.options import QnOptions


class Batch(NamedTuple):
    """Batch k is `ahead` and `rest` and, if `back_counts`, also `back`, which is k-1's `ahead`."""

    back: np.ndarray
    rest: np.ndarray
    ahead: np.ndarray
    back_counts: bool


class Batches:
    """A pure function of the seed, the rank and the batch's number."""

    def __init__(self, rows: int, options: QnOptions, rank: int) -> None:
        self._rows, self._options, self._rank = rows, options, rank
        self._shuffled = lru_cache(2)(self._shuffle)

    def batch(self, number: int, fraction: float) -> Batch:
        size = min(self._rows, max(2, round(fraction * self._rows)))
        shared = min(size // 2, max(1, round(self._options.overlap_share * size)))
        if self._options.sampling == "independent":
            before, own = (self._draw(each, size) for each in (number, number + 1))
            parts = before[:shared], own[shared:], own[:shared]
        else:
            own = self._consecutive(number * (size - shared), size)
            parts = own[:shared], own[shared : size - shared], own[size - shared :]
        back, rest, ahead = map(np.sort, parts)
        return Batch(back, rest, ahead, self._options.sampling != "independent")

    def _generator(self, number: int) -> np.random.Generator:
        return np.random.default_rng([self._options.seed, self._rank, number])

    def _draw(self, number: int, size: int) -> np.ndarray:
        return self._generator(number).choice(self._rows, size, replace=False)

    def _shuffle(self, lap: int) -> np.ndarray:
        return self._generator(lap).permutation(self._rows)

    def _consecutive(self, start: int, size: int) -> np.ndarray:
        """Part of an endless sequence of shuffled passes."""
        lap, offset = divmod(start, max(1, self._rows))
        rows = self._shuffled(lap)[offset : offset + size]
        if len(rows) == size:
            return rows
        return np.concatenate([rows, self._shuffled(lap + 1)[: size - len(rows)]])
