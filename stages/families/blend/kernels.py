"""Products with a log's matrices, straight from its histories. Each takes one slab of columns."""

import numpy as np

from stages.core.runtime.jit import kernel, prefetch

# An event counts for this much less beside each later one.
ORDER_FADE = 0.7
_LOOKAHEAD = 8
_FLOATS_PER_CACHE_LINE = 16


@kernel
def _fetch_ahead(table: np.ndarray, items: np.ndarray, event: int) -> None:
    row = items[min(event + _LOOKAHEAD, len(items) - 1)] * table.shape[1]
    for offset in range(0, table.shape[1], _FLOATS_PER_CACHE_LINE):
        prefetch(table, row + offset)


@kernel
def add_taste(
    starts: np.ndarray,
    items: np.ndarray,
    weights: np.ndarray,
    shrink: np.ndarray,
    table: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add X' diag(shrink) X `table`, where X has the weights of the users' items."""
    total = np.empty(table.shape[1], np.float32)
    for user in range(len(shrink)):
        total[:] = 0
        for event in range(starts[user], starts[user + 1]):
            _fetch_ahead(table, items, event)
            _fetch_ahead(out, items, event)
            row, weight = table[items[event]], weights[event]
            for k in range(len(total)):
                total[k] += weight * row[k]
        for event in range(starts[user], starts[user + 1]):
            row, weight = out[items[event]], weights[event] * shrink[user]
            for k in range(len(total)):
                row[k] += weight * total[k]


@kernel
def add_order(
    starts: np.ndarray,
    items: np.ndarray,
    weights: np.ndarray,
    forward: float,
    backward: float,
    table: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add (forward T + backward T') `table`. T[i, j] sums ORDER_FADE^gap wherever j follows i."""
    passed, fade = np.empty(table.shape[1], np.float32), np.float32(ORDER_FADE)
    for user in range(len(starts) - 1):
        first, count = starts[user], starts[user + 1] - starts[user]
        for is_forward in range(2):
            passed[:] = 0
            for step in range(count):
                event = first + (count - 1 - step if is_forward else step)
                if not is_forward:
                    _fetch_ahead(table, items, event)
                    _fetch_ahead(out, items, event)
                row, target, weight = table[items[event]], out[items[event]], weights[event]
                share = weight * np.float32(forward if is_forward else backward)
                for k in range(len(passed)):
                    target[k] += share * passed[k]
                for k in range(len(passed)):
                    passed[k] = fade * passed[k] + weight * row[k]


@kernel
def read_histories(
    starts: np.ndarray, items: np.ndarray, readings: np.ndarray, table: np.ndarray
) -> np.ndarray:
    """For each user and each column of `readings`, the weighted sum of the items' rows."""
    out = np.zeros((len(starts) - 1, readings.shape[1], table.shape[1]), np.float32)
    for user in range(len(out)):
        for event in range(starts[user], starts[user + 1]):
            _fetch_ahead(table, items, event)
            row = table[items[event]]
            for reading in range(readings.shape[1]):
                total, weight = out[user, reading], readings[event, reading]
                # Less would change no sum, and tiny floats are slow.
                if weight > 1e-9:
                    for k in range(len(row)):
                        total[k] += weight * row[k]
    return out


@kernel
def add_scores(
    sums: np.ndarray, candidates: np.ndarray, table: np.ndarray, first: int, out: np.ndarray
) -> None:
    """Add each user's `sums` times its candidates' rows, from the column `first` on."""
    for user in range(len(sums)):
        for place in range(candidates.shape[1]):
            _fetch_ahead(table, candidates[user], place)
            row = table[candidates[user, place], first:]
            for reading in range(sums.shape[1]):
                own, score = sums[user, reading], np.float32(0)
                for k in range(len(own)):
                    score += own[k] * row[k]
                out[user, reading, place] += score
