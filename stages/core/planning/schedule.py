"""Orders in which partitions pass through the buffer.

A schedule is an array of states, one row each: the partitions in the buffer's slots. A state
differs from the one before in one slot, and every pair of partitions meets in some state.
"""

import itertools

import numpy as np

_SEARCH_EFFORT = 100_000_000


def lower_bound(partitions: int, buffer: int) -> int:
    """A swap brings at most `buffer - 1` new pairs together."""
    pairs = (partitions * (partitions - 1) - buffer * (buffer - 1)) // 2
    return -(-pairs // (buffer - 1)) if pairs > 0 else 0


def beta_swaps(partitions: int, buffer: int) -> int:
    if buffer >= partitions:
        return 0
    outside = partitions - buffer
    rounds = outside // (buffer - 1)
    return outside + (rounds + 1) * (2 * outside - rounds * (buffer - 1)) // 2


def _beta(partitions: int, buffer: int) -> np.ndarray:
    """Marius's order: hold all slots but one, and pass each unfinished partition through it."""
    state, waiting = list(range(buffer)), list(range(buffer, partitions))
    states = [state.copy()]
    while waiting:
        for index in range(len(waiting)):
            state[-1], waiting[index] = waiting[index], state[-1]
            states.append(state.copy())
        for slot in range(min(buffer - 1, len(waiting))):
            state[slot] = waiting.pop(0)
            states.append(state.copy())
    return np.array(states)


def _greedy(partitions: int, buffer: int, rng: np.random.Generator, limit: int) -> list[np.ndarray]:
    """Always make the swap that brings the most new pairs together. Gives up at `limit` states."""
    unmet = 1 - np.eye(partitions, dtype=np.int64)
    state = np.arange(buffer)
    unmet[np.ix_(state, state)] = 0
    left = unmet.sum(1)
    states = [state.copy()]
    while left.any() and len(states) < limit:
        rows = unmet[state]
        # Ties lean to evicting a finished partition, or else the one furthest from finished.
        leaning = np.where(left[state] == 0, 1, left[state] / partitions)[:, None]
        score = rows.sum(0) - rows + 0.6 * leaning + 0.3 * rng.random(rows.shape)
        score[:, left == 0] = score[:, state] = -1
        slot, incoming = divmod(int(score.argmax()), partitions)
        state[slot] = incoming
        met = state[unmet[incoming, state] > 0]
        unmet[incoming, met] = unmet[met, incoming] = 0
        left[met] -= 1
        left[incoming] -= len(met)
        states.append(state.copy())
    return states


def _best(partitions: int, buffer: int, seed: int) -> np.ndarray:
    """BETA, or a shorter schedule if a seeded search of about a second finds one."""
    best = _beta(partitions, buffer)
    rng = np.random.default_rng(seed)
    for _ in range(min(200, _SEARCH_EFFORT // (len(best) * (4000 + partitions * buffer)))):
        if len(best) - 1 == lower_bound(partitions, buffer):
            break
        if len(found := _greedy(partitions, buffer, rng, len(best))) < len(best):
            best = np.array(found)
    return best


def _row(partitions: int, buffer: int) -> np.ndarray:
    return _follow([divmod(n, partitions) for n in range(partitions**2)], partitions, buffer)


def _hilbert(partitions: int, buffer: int) -> np.ndarray:
    x, y, side = np.zeros(1, int), np.zeros(1, int), 1
    while side < partitions:
        # Four copies of the curve, the first and the last of them mirrored so that all join up.
        x, y = (
            np.concatenate([y, x, x + side, 2 * side - 1 - y]),
            np.concatenate([x, y + side, y + side, side - 1 - x]),
        )
        side *= 2
    inside = (x < partitions) & (y < partitions)
    buckets = list(zip(x[inside].tolist(), y[inside].tolist(), strict=True))
    return _follow(buckets, partitions, buffer)


def _follow(buckets: list[tuple[int, int]], partitions: int, buffer: int) -> np.ndarray:
    """Visit `buckets` in order, and evict the partition whose next use is furthest (Belady)."""
    uses = [[len(buckets)] for _ in range(partitions)]
    for step in reversed(range(len(buckets))):
        for partition in set(buckets[step]):
            uses[partition].append(step)
    state = list(dict.fromkeys(itertools.chain.from_iterable(buckets)))[:buffer]
    states = [state.copy()]
    for bucket in buckets:
        for partition in bucket:
            if partition not in state:
                state[max(range(buffer), key=lambda slot: uses[state[slot]][-1])] = partition
                states.append(state.copy())
        for partition in set(bucket):
            uses[partition].pop()
    return np.array(states)


_FIXED = {"beta": _beta, "hilbert": _hilbert, "row": _row}


def make_schedule(strategy: str, partitions: int, buffer: int, seed: int = 0) -> np.ndarray:
    if buffer >= partitions:
        return np.arange(partitions)[None]
    if strategy == "best":
        return _best(partitions, buffer, seed)
    return _FIXED[strategy](partitions, buffer)


def residence(states: np.ndarray, partitions: int) -> np.ndarray:
    """A row for each state, with 1 for the partitions that it holds."""
    held = np.zeros((len(states), partitions), np.float32)
    np.put_along_axis(held, states, 1, axis=1)
    return held


def co_residence(states: np.ndarray, partitions: int) -> np.ndarray:
    """How many states hold each pair of partitions."""
    held = residence(states, partitions)
    return (held.T @ held).astype(np.int64)
