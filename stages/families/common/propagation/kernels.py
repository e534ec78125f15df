"""Multiplying by a sparse matrix whose entries are sorted by row.

An entry is three int32 values: a row, a column and the bits of a float32 weight.
"""

import numpy as np

from stages.core.runtime.jit import kernel, prefetch

_FLOATS_PER_CACHE_LINE = 16
# A row of the table is asked for this many entries before it is needed.
_LOOKAHEAD = 8
# The processor follows a longer row by itself.
_PREFETCHED_FLOATS = 128


@kernel
def _first_entry(entries: np.ndarray, row: int) -> int:
    low, high = 0, len(entries)
    while low < high:
        middle = (low + high) // 2
        if entries[middle, 0] < row:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def add_products(
    entries: np.ndarray, table: np.ndarray, first_column: int, sums: np.ndarray, first_row: int
) -> None:
    """`sums[row] += weight * table[column]`, for the entries of the rows that `sums` holds."""
    weights, width = entries.view(np.float32), table.shape[1]
    entry, stop = _first_entry(entries, first_row), _first_entry(entries, first_row + len(sums))
    while entry < stop:
        total = sums[entries[entry, 0] - first_row]
        # Four entries of a row at once keep more reads from memory in flight.
        count = 4 if entry + 3 < stop and entries[entry + 3, 0] == entries[entry, 0] else 1
        for ahead in range(entry + _LOOKAHEAD, min(entry + _LOOKAHEAD + count, stop)):
            for offset in range(0, min(width, _PREFETCHED_FLOATS), _FLOATS_PER_CACHE_LINE):
                prefetch(table, (entries[ahead, 1] - first_column) * width + offset)
        a, weight_a = table[entries[entry, 1] - first_column], weights[entry, 2]
        if count == 4:
            b, weight_b = table[entries[entry + 1, 1] - first_column], weights[entry + 1, 2]
            c, weight_c = table[entries[entry + 2, 1] - first_column], weights[entry + 2, 2]
            d, weight_d = table[entries[entry + 3, 1] - first_column], weights[entry + 3, 2]
            for k in range(width):
                total[k] += weight_a * a[k] + weight_b * b[k] + weight_c * c[k] + weight_d * d[k]
        else:
            for k in range(width):
                total[k] += weight_a * a[k]
        entry += count
