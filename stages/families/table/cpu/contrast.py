"""Queries against shared candidates: scores, softmax and both gradients, while all is in cache."""

from typing import NamedTuple

import numpy as np

from stages.core.runtime.jit import inner, shaped
from stages.core.runtime.matrices.lookahead import Lookahead
from stages.core.runtime.matrices.products import multiply, new_panels, pack
from stages.core.runtime.simd import LANES, add_to, aligned_zeros, load
from stages.families.table.cpu.losses import HIDDEN, Picks, score, softmax
from stages.families.table.negatives import NO_ROW
from stages.families.table.row_kernels import add_row, fill_row

# More rows than this many tiles have queries would push the tile itself out of the cache.
_LOOKAHEAD_TILES = 8


class Rows(NamedTuple):
    """Vectors, their gradients, and the row of a table that each one came from."""

    vectors: np.ndarray
    gradients: np.ndarray
    ids: np.ndarray

    @classmethod
    def new(cls, count: int, dim: int) -> "Rows":
        ids = aligned_zeros((count,), np.int32)
        ids.fill(NO_ROW)
        return cls(aligned_zeros((count, dim)), aligned_zeros((count, dim)), ids)


class Candidates(NamedTuple):
    """`rows` is padded to whole vectors with NO_ROW, and packed for both products that read it."""

    rows: Rows
    # What each candidate adds to its products, and the sum of its scores' gradients.
    offsets: np.ndarray
    d_offsets: np.ndarray
    by_element: np.ndarray
    by_candidate: np.ndarray

    @classmethod
    def new(cls, count: int, dim: int, bf16: bool) -> "Candidates":
        count = whole_vectors(count)
        offsets, d_offsets = aligned_zeros((count,)), aligned_zeros((count,))
        panels = new_panels(dim, count, bf16), new_panels(count, dim, bf16)
        return cls(Rows.new(count, dim), offsets, d_offsets, *panels)


class Contrast(NamedTuple):
    """One thread's arrays for a tile of queries. The last three are flat, and shaped on use."""

    bf16: bool
    # 1 for a distance, and 0 for a product.
    shrink: np.float32
    picks: Picks
    lookahead: Lookahead
    scores: np.ndarray
    query_panels: np.ndarray
    pairs: np.ndarray

    @classmethod
    def new(cls, queries: int, candidates: int, dim: int, distance: bool, bf16: bool) -> "Contrast":
        candidates = whole_vectors(candidates)
        sizes = sorted([queries + 1, candidates, dim + 1])
        pairs = aligned_zeros((sizes[1] * sizes[2] // 2 if bf16 else 0,))
        scores, panels = aligned_zeros((queries * candidates,)), new_panels(queries, dim, bf16)
        picks, lookahead = Picks.new(queries), Lookahead.new(_LOOKAHEAD_TILES * queries, dim)
        return cls(bf16, np.float32(distance), picks, lookahead, scores, panels.ravel(), pairs)


@inner
def whole_vectors(count: int) -> int:
    return -(-count // LANES) * LANES


@inner
def first_of(candidates: Candidates, count: int, bf16: bool) -> Candidates:
    """The same memory, for fewer candidates."""
    count = whole_vectors(count)
    vectors, gradients, ids = candidates.rows
    shape = len(candidates.by_candidate), count // 2 if bf16 else count, LANES
    return Candidates(
        Rows(vectors[:count], gradients[:count], ids[:count]),
        candidates.offsets[:count],
        candidates.d_offsets[:count],
        candidates.by_element[: count // LANES],
        shaped(candidates.by_candidate, shape),
    )


@inner
def open_candidates(work: Contrast, candidates: Candidates) -> None:
    """Call once their vectors, ids and offsets are set."""
    vectors, gradients, ids = candidates.rows
    for j in range(len(ids)):
        fill_row(np.float32(0), gradients[j])
        if ids[j] == NO_ROW:
            candidates.offsets[j] = HIDDEN
        elif work.shrink:
            candidates.offsets[j] -= score(vectors[j], vectors[j], work.shrink)
    fill_row(np.float32(0), candidates.d_offsets)
    pack(vectors, True, work.bf16, work.pairs, candidates.by_element)
    pack(vectors, False, work.bf16, work.pairs, candidates.by_candidate)


@inner
def close_candidates(work: Contrast, candidates: Candidates) -> None:
    """Complete their gradients, after the last tile."""
    vectors, gradients, ids = candidates.rows
    if work.shrink:
        for j in range(len(ids)):
            add_row(vectors[j], -candidates.d_offsets[j], gradients[j])


@inner
def contrast(
    work: Contrast,
    queries: np.ndarray,
    weights: np.ndarray,
    candidates: Candidates,
    table: Rows,
    d_queries: np.ndarray,
) -> float:
    """Return the loss, set `d_queries`, and add to the gradients of `candidates` and `table`.

    `work.picks.places` must hold each query's answer and extra negative, as rows of `table`.
    """
    picks, bf16, pairs, shrink = work.picks, work.bf16, work.pairs, work.shrink
    (count, dim), columns = queries.shape, len(candidates.offsets)
    for i in range(count):
        for which in range(2):
            place = picks.places[which, i]
            picks.ids[which, i] = table.ids[place]
            if which == 0 or place != picks.places[0, i]:
                picks.scores[which, i] = score(queries[i], table.vectors[place], shrink)

    scores = shaped(work.scores, (count, columns))
    multiply(queries, False, candidates.by_element, bf16, pairs, False, scores, work.lookahead)
    loss = softmax(scores, candidates.offsets, candidates.rows.ids, picks, weights)
    multiply(scores, False, candidates.by_candidate, bf16, pairs, False, d_queries, work.lookahead)
    shape = len(candidates.by_candidate), (count + 1) // 2 if bf16 else count, LANES
    panels = shaped(work.query_panels, shape)
    pack(queries, False, bf16, pairs, panels)
    multiply(scores, True, panels, bf16, pairs, True, candidates.rows.gradients, work.lookahead)

    for i in range(count):
        query, d_query = queries[i], d_queries[i]
        if shrink:
            add_row(scores[i], shrink, candidates.d_offsets)
        for which in range(2):
            d_score, place = picks.scores[which, i], picks.places[which, i]
            if d_score != 0:
                picked, d_picked = table.vectors[place], table.gradients[place]
                for k in range(0, dim, LANES):
                    part = load(picked, k, dim)
                    add_to(d_query, k, dim, part * d_score)
                    add_to(d_picked, k, dim, (load(query, k, dim) - part * shrink) * d_score)
    return loss
