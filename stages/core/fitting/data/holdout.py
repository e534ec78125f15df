"""`--holdout`: test rows that follow from the seed alone, however many ranks read them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from stages.core.graph.options import SPLITS
from stages.core.storage.hashing import hash_names, mix

# A graph's nodes are ordered by the hashes of their names, which a holdout must not follow.
_HOLDOUT_STREAM = np.uint64(0x686F6C64)


@dataclass(frozen=True)
class Holdout:
    """A split of the files that have these signatures. Splits are places in `SPLITS`."""

    fraction: float
    seed: int
    files: list[str]

    def splits_of_names(self, names: pa.Array) -> np.ndarray:
        return self._splits(hash_names(names, self.seed))

    def splits_of_places(self, file: str, numbers: np.ndarray) -> np.ndarray:
        """The splits of rows that have no name, by their numbers in the file."""
        places = numbers.astype(np.uint64) + np.uint64(self.files.index(file) << 40)
        return self._splits(mix(places) + np.uint64(self.seed))

    def _splits(self, hashes: np.ndarray) -> np.ndarray:
        held_out = mix(hashes ^ _HOLDOUT_STREAM) < self.fraction * 2.0**64
        return np.where(held_out, SPLITS.index("test"), SPLITS.index("train"))
