"""Random draws in kernels, by SplitMix64: add `STRIDE` to a state, and `scramble` it."""

import numpy as np

from stages.core.runtime.jit import inner
from stages.core.storage import hashing

STRIDE = hashing.STRIDE
scramble = inner(hashing.scramble)


@inner
def below(limit: int, bits: np.uint64) -> np.int64:
    """A number below `limit`, from 32 random bits."""
    return np.int64((bits * np.uint64(limit)) >> np.uint64(32))
