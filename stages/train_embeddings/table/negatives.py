"""Which rows a step works on: each chunk's edges, and the negatives that they share."""

from typing import NamedTuple

import numpy as np

from stages.core.runtime.jit import inner, lean_kernel

NO_ROW = -1


class Source(NamedTuple):
    """A piece's edges as rows of the buffer, and all that drawing negatives for them takes."""

    # `ends[0]` holds the heads, and `ends[1]` the tails.
    ends: np.ndarray
    relations: np.ndarray
    weights: np.ndarray
    # For each side and each slot of the buffer, the first row and the count of rows.
    slot_ranges: np.ndarray
    degrees: np.ndarray
    degree_total: int
    degree_fraction: float
    side_nodes: np.ndarray
    address: np.uint64
    # Where each side's negatives start among a chunk's rows, and then where its heads do.
    side_starts: np.ndarray
    # When all nodes are negatives, every chunk has these. Otherwise they are empty.
    fixed_rows: np.ndarray
    fixed_corrections: np.ndarray


def plain_source(
    ends: np.ndarray,
    relations: np.ndarray,
    weights: np.ndarray,
    sides: tuple[int, ...],
    negatives: int,
    degree_fraction: float = 0.5,
) -> Source:
    """For a graph that has only these edges, and whose nodes are the rows of the buffer."""
    return Source(
        ends=ends.astype(np.int32),
        relations=relations.astype(np.int32),
        weights=weights.astype(np.float32),
        slot_ranges=np.array([[[sum(sides[:side]), size]] for side, size in enumerate(sides)]),
        degrees=np.bincount(ends.ravel(), minlength=sum(sides)).astype(np.float32),
        degree_total=ends.size // len(sides),
        degree_fraction=degree_fraction,
        side_nodes=np.array(sides),
        address=np.uint64(1),
        side_starts=np.arange(len(sides) + 1) * negatives,
        fixed_rows=np.zeros(0, np.int32),
        fixed_corrections=np.zeros(0, np.float32),
    )


@inner
def _random(state: np.uint64) -> np.uint64:
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@inner
def _below(limit: int, bits: np.uint64) -> np.int64:
    """A number below `limit`, from 32 random bits."""
    return np.int64((bits * np.uint64(limit)) >> np.uint64(32))


@inner
def _draw(
    source: Source, side: int, stream: int, rows: np.ndarray, corrections: np.ndarray
) -> None:
    """Draw by degree (an end of one of the edges at hand) or uniformly (any node near one).

    A uniform draw takes its partition from an edge too. So a partition is pushed away as a
    negative at just the rate at which it is pulled by its edges, in every state of the buffer.
    """
    count, edges = len(rows), len(source.weights)
    by_degree = round(source.degree_fraction * count)
    slot_rows = len(source.degrees) // source.slot_ranges.shape[1]
    pool = edges * 2 // len(source.side_nodes)
    state = _random(source.address + np.uint64(stream))
    for j in range(count):
        state += np.uint64(0x9E3779B97F4A7C15)
        bits = _random(state)
        end = side * edges + _below(pool, bits >> np.uint64(32))
        is_tail = np.int64(end >= edges)
        row = np.int64(source.ends[is_tail, end - is_tail * edges])
        if j >= by_degree:
            slot = source.slot_ranges[side, row // slot_rows]
            row = slot[0] + _below(slot[1], bits & np.uint64(0xFFFFFFFF))
        rows[j] = row
    uniform = (count - by_degree) / source.side_nodes[side]
    for j in range(count):
        expected = uniform + by_degree * source.degrees[rows[j]] / source.degree_total
        corrections[j] = -np.log(np.float32(expected))


@inner
def chunk_span(start: int, stop: int, chunks: int, chunk: int) -> tuple[int, int]:
    """A chunk's share of a step's edges. With too few edges, the last chunks are empty."""
    used = min(chunks, stop - start)
    low, high = min(chunk, used), min(chunk + 1, used)
    return start + (stop - start) * low // used, start + (stop - start) * high // used


@inner
def draw_rows(
    source: Source, start: int, stop: int, rows: np.ndarray, corrections: np.ndarray
) -> None:
    """The rows of the chunk that has the edges from `start` to `stop`.

    They are each side's negatives, the heads, and the tails, each padded with NO_ROW.
    `corrections` is added to the negatives' scores, so that they stand for all nodes.
    """
    for j in range(len(rows)):
        rows[j] = NO_ROW
    if start == stop:
        return
    for j in range(len(source.fixed_rows)):
        rows[j], corrections[j] = source.fixed_rows[j], source.fixed_corrections[j]
    if not len(source.fixed_rows):
        for side in range(len(source.side_nodes)):
            low, high = source.side_starts[side], source.side_starts[side + 1]
            _draw(source, side, 2 * start + side, rows[low:high], corrections[low:high])
    heads = len(corrections)
    tails = (heads + len(rows)) // 2
    for i in range(stop - start):
        rows[heads + i], rows[tails + i] = source.ends[0, start + i], source.ends[1, start + i]


@lean_kernel
def draw_step(
    source: Source,
    start: int,
    stop: int,
    rows: np.ndarray,
    corrections: np.ndarray,
    relations: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Fill a step's arrays, which have a first axis of chunks. Padding has a weight of 0."""
    for chunk in range(len(rows)):
        low, high = chunk_span(start, stop, len(rows), chunk)
        draw_rows(source, low, high, rows[chunk], corrections[chunk])
        for i in range(weights.shape[1]):
            relations[chunk, i] = source.relations[low + i] if low + i < high else 0
            weights[chunk, i] = source.weights[low + i] if low + i < high else 0
