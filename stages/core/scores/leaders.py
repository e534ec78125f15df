"""A scorer's leaders: a few candidates of each query, which come before all of its others."""

from typing import NamedTuple

import numpy as np

from stages.core.runtime.arrays import find, pack, unpack
from stages.core.scores.queries import pairs_of

# A leader's score is lifted by these, to above any score of vectors.
_LEAST, _UNIT = 4096, 2.0**110


class Leaders(NamedTuple):
    """Sorted pairs, the scores that order them, and any probabilities, or else NaN.

    Unless they `come_first`, they are only those that the scorer's usual scores put first.
    """

    pairs: np.ndarray = np.zeros(0, np.int64)
    scores: np.ndarray = np.zeros(0)
    probabilities: np.ndarray = np.zeros(0)
    come_first: bool = False

    @classmethod
    def joined(cls, parts: list["Leaders"]) -> "Leaders":
        """A pair that several parts have is the same in each."""
        pairs, scores, probabilities = (
            np.concatenate([each[at] for each in parts]) for at in range(3)
        )
        whole = cls(pairs, scores, probabilities, parts[0].come_first)
        return whole.take(np.unique(pairs, return_index=True)[1])

    def take(self, rows: np.ndarray | slice) -> "Leaders":
        return Leaders(
            self.pairs[rows], self.scores[rows], self.probabilities[rows], self.come_first
        )

    def part(self, queries: slice) -> "Leaders":
        """Those of some queries, which are counted from the first."""
        places, pairs = pairs_of(self.pairs, queries)
        return self.take(places)._replace(pairs=pairs)

    def renumbered(self, numbers: np.ndarray) -> "Leaders":
        """`numbers` has each query's new one, in rising order."""
        owners, nodes = unpack(self.pairs)
        return self._replace(pairs=pack(numbers[owners], nodes))

    def lifted(self, pairs: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The usual `scores` of some pairs, with those of leaders raised to their places."""
        if not (self.come_first and len(self.pairs)):
            return scores
        places, leads = find(self.pairs, pairs)
        return np.where(leads, _UNIT * (_LEAST + self.scores[places]), scores)
