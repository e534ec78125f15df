"""What a FIT keeps of the rows that it was fitted on, to know them again when it is scored."""

from dataclasses import dataclass

import numpy as np

from stages.core.fitting.data.holdout import Holdout
from stages.core.fitting.data.matrix import Matrix

# Up to this many fitted nodes are all known again, and beyond that a fair sample of them.
_SKETCH_NODES = 1 << 16
COUNTED_INDICES = 256


@dataclass(frozen=True)
class FittedRows:
    """`files` are signatures. `nodes` is a `sketch`, and `index_counts` from `count_indices`."""

    files: list[str]
    holdout: float | None
    seed: int
    nodes: np.ndarray
    index_counts: np.ndarray

    @property
    def divider(self) -> Holdout | None:
        return Holdout(self.holdout, self.seed, self.files) if self.holdout else None


def sketch(hashes: list[np.ndarray]) -> np.ndarray:
    """The lowest of the nodes' hashes, in order."""
    return np.sort(np.concatenate(hashes))[:_SKETCH_NODES]


def count_indices(features: Matrix) -> np.ndarray:
    """How many sparse rows have each of the lowest indices."""
    return np.bincount(features.columns[features.columns < COUNTED_INDICES], None, COUNTED_INDICES)
