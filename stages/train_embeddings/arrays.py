"""Arrays for the hot loop."""

import math

import numpy as np

_LINE_FLOATS = 16


def aligned_floats(*shape: int) -> np.ndarray:
    """Starts on a cache line. numpy's large arrays do not, so vector loads would straddle two."""
    size = math.prod(shape)
    spare = np.empty(size + _LINE_FLOATS, np.float32)
    start = -(spare.ctypes.data // 4) % _LINE_FLOATS
    return spare[start : start + size].reshape(shape)
