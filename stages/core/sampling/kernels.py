"""Drawing neighbours, and numbering them within a batch."""

import numpy as np

from stages.core.runtime.jit import kernel
from stages.core.storage.draws import STRIDE, below, scramble

# Floyd's method takes picks² steps, and a walk along the list one slower step a neighbour.
_WALK_COST = 16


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
        degree, count = len(own), len(picks)
        state = scramble(address + np.uint64(nodes[i]) * STRIDE)
        if count == degree:
            for k in range(count):
                picks[k] = k
        elif count * count <= _WALK_COST * degree:
            for k in range(count):
                state += STRIDE
                last = degree - count + k
                place, taken = below(last + 1, scramble(state) >> np.uint64(32)), False
                for earlier in range(k):
                    taken |= picks[earlier] == place
                picks[k] = last if taken else place
        else:
            k = 0
            for place in range(degree):
                state += STRIDE
                if below(degree - place, scramble(state) >> np.uint64(32)) < count - k:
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
