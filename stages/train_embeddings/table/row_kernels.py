"""Kernels that touch the parameter tables: drawing negatives, gathering rows, and Adagrad."""

import numpy as np

from stages.core.runtime.jit import kernel, prefetch
from stages.train_embeddings.table.settings import EPSILON

# Rows ahead to ask the memory for. A large table misses the cache on every row.
_AHEAD = 4


@kernel
def _prefetch_row(table: np.ndarray, row: int) -> None:
    for k in range(0, table.shape[1], 16):
        prefetch(table, row * table.shape[1] + k)


@kernel
def _random(state: np.uint64) -> np.uint64:
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@kernel
def draw_negatives(
    address: np.uint64,
    stream: int,
    ends: np.ndarray,
    slot_ranges: np.ndarray,
    degrees: np.ndarray,
    degree_fraction: float,
    nodes: int,
    degree_total: int,
    rows: np.ndarray,
    corrections: np.ndarray,
) -> None:
    """Draw by degree (an end of one of the edges at hand) or uniformly (any node near one).

    A uniform draw takes its partition from an edge too. So a partition is pushed away as a
    negative at just the rate at which it is pulled by its edges, in every state of the buffer.
    """
    count = len(rows)
    by_degree = round(degree_fraction * count)
    slot_rows = len(degrees) // len(slot_ranges)
    state = _random(address + np.uint64(stream))
    for j in range(count):
        state += np.uint64(0x9E3779B97F4A7C15)
        bits = _random(state)
        row = ends[((bits >> np.uint64(32)) * np.uint64(len(ends))) >> np.uint64(32)]
        if j >= by_degree:
            start, size = slot_ranges[row // slot_rows]
            row = start + np.int64(
                ((bits & np.uint64(0xFFFFFFFF)) * np.uint64(size)) >> np.uint64(32)
            )
        rows[j] = row
    for j in range(count):
        expected = (count - by_degree) / nodes + by_degree * degrees[rows[j]] / degree_total
        corrections[j] = -np.log(expected)


@kernel
def gather(table: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(rows)):
        _prefetch_row(table, rows[min(i + _AHEAD, len(rows) - 1)])
        source, target = table[rows[i]], out[i]
        for k in range(len(source)):
            target[k] = source[k]


@kernel
def _sum_repeats(rows: np.ndarray, gradients: np.ndarray, owner: int, owners: int) -> np.ndarray:
    """Add each repeat of a row to its first gradient, and list the first ones of this owner."""
    mask = 1
    while mask < 2 * len(rows):
        mask = 2 * mask + 1
    seen = np.full(mask + 1, -1, np.int32)
    firsts, count = np.empty(len(rows), np.int32), 0
    for i in range(len(rows)):
        row = rows[i]
        # Owning 16 rows together keeps two threads off one cache line of row accumulators.
        if row < 0 or np.uint32(row >> 4) % np.uint32(owners) != owner:
            continue
        at = (row * 0x9E3779B1 >> 12) & mask
        while seen[at] >= 0 and rows[seen[at]] != row:
            at = (at + 1) & mask
        if seen[at] < 0:
            seen[at] = firsts[count] = i
            count += 1
        else:
            total, part = gradients[seen[at]], gradients[i]
            for k in range(len(total)):
                total[k] += part[k]
    return firsts[:count]


@kernel
def _adagrad(
    table: np.ndarray,
    state: np.ndarray,
    rows: np.ndarray,
    gradients: np.ndarray,
    lr: np.float32,
    epsilon: np.float32,
    owner: int,
    owners: int,
) -> None:
    """Update this owner's share of `rows`; -1 is no row, and a negative state is a frozen one."""
    firsts = _sum_repeats(rows, gradients, owner, owners)
    dim = table.shape[1]
    for n in range(len(firsts)):
        ahead = firsts[min(n + _AHEAD, len(firsts) - 1)]
        _prefetch_row(table, rows[ahead])
        _prefetch_row(state, rows[ahead])
        row = rows[firsts[n]]
        gradient, vector, squares = gradients[firsts[n]], table[row], state[row]
        if squares[0] < 0:
            continue
        if len(squares) == dim:
            for k in range(dim):
                total = squares[k] + gradient[k] * gradient[k]
                squares[k] = total
                vector[k] -= lr * gradient[k] / np.sqrt(total + epsilon)
        else:
            total = np.float32(0)
            for k in range(dim):
                total += gradient[k] * gradient[k]
            squares[0] += total / np.float32(dim)
            rate = lr / np.sqrt(squares[0] + epsilon)
            for k in range(dim):
                vector[k] -= rate * gradient[k]


def update_rows(
    tables: tuple[np.ndarray, np.ndarray],
    ids: np.ndarray,
    gradients: np.ndarray,
    lr: float,
    owners: int,
    owner: int,
) -> None:
    """One owner's share of an Adagrad step, from arrays with a first axis of chunks."""
    flat = gradients.reshape(ids.size, -1)
    _adagrad(*tables, ids.ravel(), flat, np.float32(lr), np.float32(EPSILON), owner, owners)
