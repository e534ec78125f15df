"""Keep each query's best answers in a heap, whose root is the worst of them.

A rounded matrix product only rules candidates out. One that may belong in the heap is scored again
in float64, as `evaluate` does, so the answers depend on no block size, thread count or BLAS.
Of two that tie the lower node stays.
"""

import numpy as np

from stages.core.runtime.jit import inner, lean_kernel
from stages.core.runtime.simd import LANES, lane_max, load
from stages.core.scores.rank_kernels import exact_score


@inner
def _is_worse(score: float, node: int, other_score: float, other_node: int) -> bool:
    return score < other_score or (score == other_score and node > other_node)


@inner
def _replace_root(scores: np.ndarray, nodes: np.ndarray, score: float, node: int) -> None:
    place = 0
    while 2 * place + 1 < len(scores):
        child = 2 * place + 1
        sibling = min(child + 1, len(scores) - 1)
        if _is_worse(scores[sibling], nodes[sibling], scores[child], nodes[child]):
            child = sibling
        if not _is_worse(scores[child], nodes[child], score, node):
            break
        scores[place], nodes[place] = scores[child], nodes[child]
        place = child
    scores[place], nodes[place] = score, node


@inner
def offer(scores: np.ndarray, nodes: np.ndarray, score: float, node: int) -> None:
    """Offer a heap one candidate, which may come in any order."""
    if _is_worse(scores[0], nodes[0], score, node):
        _replace_root(scores, nodes, score, node)


@inner
def is_among(ordered: np.ndarray, node: int) -> bool:
    place = np.searchsorted(ordered, node)
    return bool(place < len(ordered) and ordered[place] == node)


@lean_kernel
def offer_products(
    products: np.ndarray,
    errors: np.ndarray,
    offsets: np.ndarray,
    candidates: np.ndarray,
    nodes: np.ndarray,
    distance: bool,
    queries: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    known: np.ndarray,
    best_scores: np.ndarray,
    best_nodes: np.ndarray,
) -> None:
    """Offer every candidate to the queries of `rows`. `errors[i]` bounds the rounding in row i."""
    count = len(nodes)
    for i in range(len(products)):
        row, query, scores = products[i], rows[i], best_scores[rows[i]]
        hidden = known[starts[query] : starts[query + 1]] if len(known) else known
        floor = np.float32(scores[0] - errors[i])
        for start in range(0, count, LANES):
            if lane_max(load(row, start, count) + load(offsets, start, count)) <= floor:
                continue
            for j in range(start, min(start + LANES, count)):
                if row[j] + offsets[j] > floor and not is_among(hidden, nodes[j]):
                    score = exact_score(queries[query], candidates[j], distance)
                    offer(scores, best_nodes[query], score, nodes[j])
                    floor = np.float32(scores[0] - errors[i])


@lean_kernel
def offer_pairs(
    pairs: np.ndarray,
    queries: np.ndarray,
    candidates: np.ndarray,
    nodes: np.ndarray,
    distance: bool,
    best_scores: np.ndarray,
    best_nodes: np.ndarray,
) -> None:
    """Offer some candidates to some queries: each of the sorted pairs is `pack(node, query)`."""
    j = 0
    for pair in pairs:
        node, i = pair >> 32, pair & 0xFFFFFFFF
        while j + 1 < len(nodes) and nodes[j] < node:
            j += 1
        if nodes[j] == node:
            score = exact_score(queries[i], candidates[j], distance)
            if score > best_scores[i, 0]:
                _replace_root(best_scores[i], best_nodes[i], score, node)
