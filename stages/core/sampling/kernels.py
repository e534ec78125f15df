"""Drawing neighbours, and numbering them within a batch."""

import numpy as np

from stages.core.runtime.jit import kernel

_STRIDE = np.uint64(0x9E3779B97F4A7C15)
# Floyd's method takes picks² steps, and a walk along the list one slower step a neighbour.
_WALK_COST = 16


@kernel
def _mix(state: np.uint64) -> np.uint64:
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@kernel
def _below(state: np.uint64, limit: int) -> np.int64:
    return np.int64(((_mix(state) >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32))


@kernel
def draw(
    starts: np.ndarray,
    neighbours: np.ndarray,
    nodes: np.ndarray,
    address: np.uint64,
    cuts: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out[cuts[i]:cuts[i + 1]]` with a uniform choice of `nodes[i]`'s neighbours."""
    for i in range(len(nodes)):
        own, picks = neighbours[starts[nodes[i]] : starts[nodes[i] + 1]], out[cuts[i] : cuts[i + 1]]
        degree, count, state = len(own), len(picks), _mix(address + np.uint64(nodes[i]) * _STRIDE)
        if count == degree:
            for k in range(count):
                picks[k] = k
        elif count * count <= _WALK_COST * degree:
            for k in range(count):
                state += _STRIDE
                last = degree - count + k
                place, taken = _below(state, last + 1), False
                for earlier in range(k):
                    taken |= picks[earlier] == place
                picks[k] = last if taken else place
        else:
            k = 0
            for place in range(degree):
                state += _STRIDE
                if _below(state, degree - place) < count - k:
                    picks[k] = place
                    k += 1
        for k in range(count):
            picks[k] = own[picks[k]]


@kernel
def number(picks: np.ndarray, nodes: np.ndarray, count: int, table: np.ndarray) -> int:
    """Replace each pick by its place in `nodes`, appending the new ones. Returns their count.

    `table` has a power of two of places, and holds one more than a node's place, or 0.
    """
    mask = len(table) - 1
    for k in range(len(picks)):
        node = picks[k]
        at = (node * 0x9E3779B1 >> 8) & mask
        while table[at] and nodes[table[at] - 1] != node:
            at = (at + 1) & mask
        if not table[at]:
            nodes[count] = node
            count += 1
            table[at] = count
        picks[k] = table[at] - 1
    return count
