"""Sorting a sparse matrix's entries, and multiplying by them.

An entry is three int32 values: a row, a column and the bits of a float32 weight.
"""

import numpy as np

from stages.core.runtime.jit import kernel, prefetch

_FLOATS_PER_CACHE_LINE = 16
# A row of the table is asked for this many entries before it is needed.
_LOOKAHEAD = 8


@kernel
def sort_by_row(edges: np.ndarray, weight_bits: np.ndarray, stripe_rows: int) -> np.ndarray:
    """Two entries for each edge, one each way, in the order of their rows within a stripe."""
    period = np.uint32(stripe_rows)
    places = np.zeros(stripe_rows + 1, np.int64)
    for edge in range(len(edges)):
        places[np.uint32(edges[edge, 0]) % period + 1] += 1
        places[np.uint32(edges[edge, 2]) % period + 1] += 1
    for row in range(stripe_rows):
        places[row + 1] += places[row]
    entries = np.empty((2 * len(edges), 3), np.int32)
    for edge in range(len(edges)):
        for end in (0, 2):
            key = np.uint32(edges[edge, end]) % period
            place = places[key]
            places[key] += 1
            entries[place, 0] = edges[edge, end]
            entries[place, 1] = edges[edge, 2 - end]
            entries[place, 2] = weight_bits[edge]
    return entries


@kernel
def sort_by_tile(
    entries: np.ndarray, stripe_rows: int, chunk_rows: int, sizes: np.ndarray
) -> np.ndarray:
    """A stable sort. `sizes[stripe, chunk]`, all zeros before, counts each tile's entries."""
    for entry in range(len(entries)):
        sizes[entries[entry, 0] // stripe_rows, entries[entry, 1] // chunk_rows] += 1
    places, total = np.empty_like(sizes), 0
    for stripe in range(sizes.shape[0]):
        for chunk in range(sizes.shape[1]):
            places[stripe, chunk] = total
            total += sizes[stripe, chunk]
    ordered = np.empty_like(entries)
    for entry in range(len(entries)):
        stripe, chunk = entries[entry, 0] // stripe_rows, entries[entry, 1] // chunk_rows
        for field in range(3):
            ordered[places[stripe, chunk], field] = entries[entry, field]
        places[stripe, chunk] += 1
    return ordered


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
def add_weights(entries: np.ndarray, sums: np.ndarray, first_row: int) -> None:
    weights = entries.view(np.float32)
    for entry in range(len(entries)):
        sums[entries[entry, 0] - first_row] += weights[entry, 2]


@kernel
def add_products(
    entries: np.ndarray, table: np.ndarray, first_column: int, sums: np.ndarray, first_row: int
) -> None:
    """`sums[row] += weight * table[column]`, for those of the sorted entries that `sums` holds."""
    weights, width = entries.view(np.float32), table.shape[1]
    stop = _first_entry(entries, first_row + len(sums))
    for entry in range(_first_entry(entries, first_row), stop):
        ahead = (entries[min(entry + _LOOKAHEAD, stop - 1), 1] - first_column) * width
        for offset in range(0, width, _FLOATS_PER_CACHE_LINE):
            prefetch(table, ahead + offset)
        total = sums[entries[entry, 0] - first_row]
        vector = table[entries[entry, 1] - first_column]
        weight = weights[entry, 2]
        for k in range(width):
            total[k] += weight * vector[k]
