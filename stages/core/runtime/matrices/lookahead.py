"""Rows that will be needed soon. The products fetch them, since they leave the memory idle."""

from typing import NamedTuple

import numpy as np

from stages.core.runtime.jit import inner
from stages.core.runtime.simd import CACHE_LINE, LANES, aligned_zeros

# Addresses are written this many at a time, in one vector. Those past a row are overwritten.
_BURST = 8


class Lookahead(NamedTuple):
    """A queue of addresses of cache lines. `span` holds the next one to fetch, and their count."""

    lines: np.ndarray
    span: np.ndarray

    @classmethod
    def new(cls, rows: int, dim: int) -> "Lookahead":
        room = rows * (4 * dim // CACHE_LINE + 2)
        return cls(aligned_zeros((room + _BURST,), np.int64), aligned_zeros((2,), np.int64))


@inner
def clear(lookahead: Lookahead) -> None:
    lookahead.span[0] = lookahead.span[1] = 0


@inner
def ask_for(lookahead: Lookahead, table: np.ndarray, row: int) -> None:
    """It is only a hint, and is dropped if the queue is full."""
    lines, count = lookahead.lines, lookahead.span[1]
    start = np.int64(table.ctypes.data) + row * table.strides[0]
    # A row's last vector waits for every line that it spans, masked or not.
    size = (table.shape[1] + LANES - 1) // LANES * LANES * 4
    needed = (start % CACHE_LINE + size - 1) // CACHE_LINE + 1
    if row >= 0 and count + needed + _BURST < len(lines):
        for line in range(0, needed, _BURST):
            for step in range(_BURST):
                lines[count + line + step] = start + (line + step) * CACHE_LINE
        lookahead.span[1] = count + needed
