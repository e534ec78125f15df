"""Kernels that touch the tables of parameters: gathering rows, and Adagrad.

A step lists the rows that it reads, and each place in that list is a slot with a gradient of its
own. The slots of one row are summed in their order, by one thread, whichever that is.
"""

from typing import NamedTuple

import numpy as np

from stages.core.runtime.jit import inner, lean_kernel, prefetch
from stages.core.runtime.simd import CACHE_LINE, LANES, add_to, lane_sum, load, splat, sqrt, store
from stages.families.table.negatives import NO_ROW
from stages.families.table.settings import EPSILON

# Rows ahead to ask the memory for. A large table misses the cache on every row.
AHEAD = 4
# What may follow a slot, in place of the next slot of its row.
LAST, ALONE = -1, -2


class Table(NamedTuple):
    """`state` has Adagrad's sums, for each element or each row. A negative one freezes its row."""

    vectors: np.ndarray
    state: np.ndarray


def hash_size(slots: int) -> int:
    """The length of the scratch array that `link_slots` needs."""
    return 4 << slots.bit_length()


@inner
def prefetch_row(table: np.ndarray, row: int) -> None:
    width = table.shape[1]
    # A row's last vector waits for every line that it spans, masked or not.
    for k in range(0, width + LANES, CACHE_LINE // 4):
        prefetch(table, row * width + k)


@inner
def copy_row(source: np.ndarray, target: np.ndarray) -> None:
    for k in range(0, len(target), LANES):
        store(target, k, len(target), load(source, k, len(target)))


@inner
def add_row(source: np.ndarray, factor: np.float32, target: np.ndarray) -> None:
    dim = len(target)
    for k in range(0, dim, LANES):
        add_to(target, k, dim, load(source, k, dim) * factor)


@inner
def fill_row(value: np.float32, target: np.ndarray) -> None:
    for k in range(0, len(target), LANES):
        store(target, k, len(target), value)


@lean_kernel
def gather(table: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """NO_ROW gives zeros."""
    for i in range(len(rows)):
        prefetch_row(table, np.int64(rows[min(i + AHEAD, len(rows) - 1)]))
        if rows[i] == NO_ROW:
            fill_row(np.float32(0), out[i])
        else:
            copy_row(table[rows[i]], out[i])


@lean_kernel
def link_slots(
    rows: np.ndarray, skip_alone: bool, seen: np.ndarray, following: np.ndarray, firsts: np.ndarray
) -> int:
    """Chain the slots of each row by `following`, list each chain's first, and count those.

    With `skip_alone`, a row that has one slot is marked ALONE and is not listed.
    """
    for at in range(len(seen)):
        seen[at] = LAST
    mask, count = len(seen) - 1, 0
    # Backwards, so that what was seen last of a row is its next slot.
    for slot in range(len(rows) - 1, -1, -1):
        at = (rows[slot] * 0x9E3779B1 >> 16) & mask
        while seen[at] != LAST and rows[seen[at]] != rows[slot]:
            at = (at + 1) & mask
        following[slot], seen[at] = seen[at], slot
        firsts[slot] = rows[slot] != NO_ROW
        if following[slot] != LAST:
            firsts[following[slot]] = False
    for slot in range(len(rows)):
        is_first = firsts[slot] != 0
        alone = skip_alone & is_first & (following[slot] == LAST)
        following[slot] = ALONE if alone else following[slot]
        firsts[count] = slot
        count += is_first & ~alone
    return count


@inner
def adagrad(table: Table, row: int, gradient: np.ndarray, lr: np.float32) -> None:
    vector, squares, dim = table.vectors[row], table.state[row], len(gradient)
    if squares[0] < 0:
        return
    if len(squares) == dim:
        for k in range(0, dim, LANES):
            part, before = load(gradient, k, dim), load(vector, k, dim)
            total = load(squares, k, dim) + part * part
            store(squares, k, dim, total)
            store(vector, k, dim, before - part * lr / sqrt(total + EPSILON))
    else:
        total = splat(0)
        for k in range(0, dim, LANES):
            total += load(gradient, k, dim) * load(gradient, k, dim)
        squares[0] += lane_sum(total) / np.float32(dim)
        add_row(gradient, -lr / np.sqrt(squares[0] + np.float32(EPSILON)), vector)


@lean_kernel
def update_rows(
    table: Table,
    rows: np.ndarray,
    following: np.ndarray,
    firsts: np.ndarray,
    gradients: np.ndarray,
    lr: np.float32,
    shares: int,
    share: int,
) -> None:
    """One share of an Adagrad step on the rows of the chains that start at `firsts`."""
    for n in range(share, len(firsts), shares):
        ahead = np.int64(firsts[min(n + AHEAD * shares, len(firsts) - 1)])
        prefetch_row(table.vectors, np.int64(rows[ahead]))
        prefetch_row(table.state, np.int64(rows[ahead]))
        prefetch_row(gradients, ahead)
        prefetch_row(gradients, max(ahead, following[ahead]))
        first = firsts[n]
        slot = following[first]
        while slot != LAST:
            add_row(gradients[slot], np.float32(1), gradients[first])
            slot = following[slot]
        adagrad(table, np.int64(rows[first]), gradients[first], lr)
