"""Count the candidates that beat or tie a true answer.

A float32 matrix product rounds differently at different places in a block. So it decides only
the clear cases, and a candidate within its error bound is scored again, exactly as the true
answer was. Ranks then depend on no block size, thread count or BLAS.
"""

import numpy as np

from stages.core.runtime.jit import kernel, lean_kernel


@kernel
def exact_score(query: np.ndarray, candidate: np.ndarray, distance: bool) -> float:
    half = 0.5 if distance else 0.0
    total = 0.0
    for k in range(len(query)):
        value = np.float64(candidate[k])
        total += (np.float64(query[k]) - half * value) * value
    return total


@kernel
def _exact_margin(
    query: np.ndarray, candidate: np.ndarray, answer: np.ndarray, distance: bool
) -> float:
    """The candidate's score less the answer's: exactly 0 for equal vectors, in any summation."""
    half = 0.5 if distance else 0.0
    total = 0.0
    for k in range(len(query)):
        other, truth = np.float64(candidate[k]), np.float64(answer[k])
        total += (other - truth) * (np.float64(query[k]) - half * (other + truth))
    return total


@lean_kernel
def hide_known(
    scores: np.ndarray, candidates: np.ndarray, starts: np.ndarray, known: np.ndarray
) -> None:
    """Give each row's known answers the score minus infinity. `candidates` is sorted."""
    first, last = candidates[0], candidates[-1]
    unbroken = last - first + 1 == len(candidates)
    for row in range(len(scores)):
        answers = known[starts[row] : starts[row + 1]]
        for node in answers[np.searchsorted(answers, first) :]:
            if node > last:
                break
            column = node - first if unbroken else np.searchsorted(candidates, node)
            if candidates[column] == node:
                scores[row, column] = -np.inf


@kernel
def count_better(
    scores: np.ndarray,
    queries: np.ndarray,
    candidates: np.ndarray,
    offsets: np.ndarray,
    lengths: np.ndarray,
    query_rows: np.ndarray,
    answers: np.ndarray,
    distance: bool,
    counts: np.ndarray,
) -> None:
    """For the i-th answer, add the better candidates to `counts[i, 0]`, the equal to `[i, 1]`."""
    unit = np.float32((queries.shape[1] + 8) * 2.0**-24)
    for i in range(len(answers)):
        query, products = queries[query_rows[i]], scores[query_rows[i]]
        truth = np.float32(exact_score(query, answers[i], distance))
        reach = unit * np.float32(np.sqrt(exact_score(query, query, False)))
        floor = np.float32(2.0**-22) * abs(truth) + np.float32(1e-36)
        better = unsure = np.int32(0)
        for j in range(len(products)):
            margin = products[j] + offsets[j] - truth
            bound = reach * lengths[j] - unit * offsets[j] + floor
            better = np.int32(better + np.int32(margin > bound))
            unsure = np.int32(unsure + np.int32(abs(margin) <= bound))
        counts[i, 0] += better
        for j in range(len(products) if unsure else 0):
            margin = products[j] + offsets[j] - truth
            if abs(margin) <= reach * lengths[j] - unit * offsets[j] + floor:
                exact = _exact_margin(query, candidates[j], answers[i], distance)
                counts[i, 0] += exact > 0
                counts[i, 1] += exact == 0


@kernel
def exact_scores(
    queries: np.ndarray, candidates: np.ndarray, distance: bool, out: np.ndarray
) -> None:
    """Row by row, and the same for equal vectors."""
    for i in range(len(out)):
        out[i] = exact_score(queries[i], candidates[i], distance)
