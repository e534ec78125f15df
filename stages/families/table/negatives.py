"""Which rows a step works on: each chunk's edges, and the negatives that they share."""

from typing import NamedTuple

import numpy as np

from stages.core.runtime.jit import inner, lean_kernel
from stages.core.storage.draws import STRIDE, below, scramble

NO_ROW = -1


class Source(NamedTuple):
    """A piece's edges as rows of the buffer, and all that drawing negatives for them takes.

    A chunk has a set of negatives of its heads' type and, if its tails have another, a second.
    """

    # The first five fields are those of `Edges`.
    ends: np.ndarray
    relations: np.ndarray
    weights: np.ndarray
    chunks: np.ndarray
    shuffle_key: int
    # The ends of all these edges, sorted by type, and where each type and then its hubs start.
    pool: np.ndarray
    pool_starts: np.ndarray
    pool_hubs: np.ndarray
    # For each type, the first row and the count of its hubs.
    hub_ranges: np.ndarray
    # For each type and each slot of the buffer, the first row and the count of rows. The last
    # slot is that of the resident types.
    slot_ranges: np.ndarray
    slot_rows: int
    degrees: np.ndarray
    type_degrees: np.ndarray
    type_sizes: np.ndarray
    negatives: int
    degree_fraction: float
    address: np.uint64
    # Where the two sets start among a chunk's rows, and then where its heads do.
    set_starts: np.ndarray
    # The rows of each type whose nodes are all negatives, and where each type starts.
    whole_rows: np.ndarray
    whole_starts: np.ndarray


@inner
def _draw(
    source: Source, node_type: int, stream: int, rows: np.ndarray, corrections: np.ndarray
) -> None:
    """Draw by degree (an end of one of the edges at hand) or uniformly (any node near one).

    A uniform draw takes its partition from an edge too. So a partition is pushed away as a
    negative at just the rate at which it is pulled by its edges, in every state of the buffer.
    A draw that meets a hub's unused row takes any hub, so hubs have just their share.
    """
    count, slots = len(rows), source.slot_ranges[node_type]
    by_degree = round(source.degree_fraction * count)
    pool = source.pool[source.pool_starts[node_type] : source.pool_starts[node_type + 1]]
    others, hubs = source.pool_hubs[node_type] - source.pool_starts[node_type], source.hub_ranges
    state = scramble(source.address + np.uint64(stream))
    for j in range(count):
        state += STRIDE
        bits = scramble(state)
        row = np.int64(pool[below(len(pool) if j < by_degree else others, bits >> np.uint64(32))])
        if j >= by_degree:
            slot = slots[min(row // source.slot_rows, len(slots) - 1)]
            row = slot[0] + below(slot[1], bits & np.uint64(0xFFFFFFFF))
            if hubs[node_type, 1] and (not others or source.degrees[row] < 0):
                any_hub = below(hubs[node_type, 1], scramble(bits) >> np.uint64(32))
                row = hubs[node_type, 0] + any_hub
        rows[j] = row
    uniform = (count - by_degree) / source.type_sizes[node_type]
    for j in range(count):
        expected = uniform + by_degree * source.degrees[rows[j]] / source.type_degrees[node_type]
        corrections[j] = -np.log(np.float32(expected))


@inner
def set_size(source: Source, chunk: np.ndarray, end: int) -> int:
    """How many negatives a row of `source.chunks` has in the set for its heads, or its tails."""
    node_type = chunk[2 + end]
    if chunk[0] == chunk[1] or (end == 1 and node_type == chunk[2]):
        return 0
    whole = source.whole_starts[node_type + 1] - source.whole_starts[node_type]
    return whole if whole else source.negatives


@inner
def draw_rows(source: Source, chunk: np.ndarray, rows: np.ndarray, corrections: np.ndarray) -> None:
    """A chunk's rows: both sets of negatives, the heads, and the tails, each padded with NO_ROW.

    `corrections` is added to the negatives' scores, so that they stand for all of their type.
    """
    for j in range(len(rows)):
        rows[j] = NO_ROW
    start, stop = chunk[0], chunk[1]
    for end in range(2):
        node_type, low, count = chunk[2 + end], source.set_starts[end], set_size(source, chunk, end)
        first = source.whole_starts[node_type]
        if first == source.whole_starts[node_type + 1]:
            _draw(source, node_type, 2 * start + end, rows[low : low + count], corrections[low:])
            continue
        correction = np.log(source.type_sizes[node_type] / max(count, 1))
        for j in range(count):
            rows[low + j], corrections[low + j] = source.whole_rows[first + j], correction
    heads = len(corrections)
    tails = (heads + len(rows)) // 2
    for i in range(stop - start):
        rows[heads + i], rows[tails + i] = source.ends[0, start + i], source.ends[1, start + i]


@lean_kernel
def draw_step(
    source: Source,
    step: int,
    rows: np.ndarray,
    corrections: np.ndarray,
    relations: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Fill a step's arrays, which have a first axis of chunks. Padding has a weight of 0.

    All chunks get the same shape: where there is room for two sets, a single one fills both.
    """
    second, room = source.set_starts[1], source.set_starts[2] - source.set_starts[1]
    for at in range(len(rows)):
        chunk = source.chunks[step, at]
        draw_rows(source, chunk, rows[at], corrections[at])
        if room and chunk[2] == chunk[3]:
            for j in range(set_size(source, chunk, 0)):
                rows[at, second + j], corrections[at, second + j] = rows[at, j], corrections[at, j]
        low, high = chunk[0], chunk[1]
        for i in range(weights.shape[1]):
            relations[at, i] = source.relations[low + i] if low + i < high else 0
            weights[at, i] = source.weights[low + i] if low + i < high else 0
