"""The softmax loss and the N3 penalty, each fused with its gradient."""

from typing import Any, NamedTuple

import numpy as np

from stages.core.runtime.jit import inner
from stages.core.runtime.simd import (
    LANES,
    aligned_zeros,
    bits_of,
    floats_of,
    floor,
    lane_max,
    lane_sum,
    load,
    log,
    magnitude,
    splat,
    sqrt,
    store,
    where,
)

# A term this far below the largest is dropped, which also keeps denormal numbers out.
_NEGLIGIBLE = np.float32(-25)
HIDDEN = np.float32(-1e30)


class Picks(NamedTuple):
    """Each query's two candidates that are scored apart from the shared ones, and in fp32.

    The first is its answer, and the second a negative that always counts, unless it is the answer.
    Each array has a first axis of 2. `places` are their rows in a table of vectors.
    """

    places: np.ndarray
    ids: np.ndarray
    scores: np.ndarray
    # For each query, its largest score and then its sum of terms.
    sums: np.ndarray

    @classmethod
    def new(cls, queries: int) -> "Picks":
        kinds = np.int32, np.int32, np.float32, np.float32
        return cls(*(aligned_zeros((2, queries), kind) for kind in kinds))


@inner
def _exp(x: Any) -> Any:
    """exp(x) of a vector with x <= 0, to about 1e-7. NaN stays NaN."""
    scaled = x * 1.442695041
    whole = floor(scaled + 0.5)
    f = scaled - whole
    power = f * 1.339086e-3 + 9.676031e-3
    power = power * f + 5.550357e-2
    power = power * f + 2.402211e-1
    power = power * f + 6.931472e-1
    power = power * f + 1
    # Adding 1.5 * 2^23 leaves a whole number in the low bits, and a shift makes it an exponent.
    value = power * floats_of(bits_of(whole + (12582912 + 127)) << 23)
    return where(x < _NEGLIGIBLE, 0, value)


@inner
def score(query: np.ndarray, candidate: np.ndarray, shrink: np.float32) -> np.float32:
    """The product, less `shrink` times half of the candidate's squared length."""
    total, dim = splat(0), len(query)
    for k in range(0, dim, LANES):
        part = load(candidate, k, dim)
        total += (load(query, k, dim) - part * (shrink * np.float32(0.5))) * part
    return lane_sum(total)


@inner
def softmax(
    scores: np.ndarray, offsets: np.ndarray, ids: np.ndarray, picks: Picks, weights: np.ndarray
) -> float:
    """Return the weighted loss, and replace `scores` and the picks' scores by their gradients.

    A candidate that is one of a query's picks is hidden from it. Rows are of whole vectors. Each
    pass takes all rows, so that the CPU can work on the next while one ends in a slow sum.
    """
    count, columns = scores.shape
    answers, extras, tops, totals = picks.scores[0], picks.scores[1], picks.sums[0], picks.sums[1]
    for i in range(count):
        row, answer, extra = scores[i], picks.ids[0, i], picks.ids[1, i]
        extras[i] = HIDDEN if extra == answer else extras[i]
        top = splat(max(answers[i], extras[i]))
        for j in range(0, columns, LANES):
            stop = j + LANES
            hidden = (load(ids, j, stop) == answer) | (load(ids, j, stop) == extra)
            value = where(hidden, HIDDEN, load(row, j, stop) + load(offsets, j, stop))
            store(row, j, stop, value)
            top = where(top < value, value, top)
        tops[i] = lane_max(top)
    for i in range(count):
        row, largest, total = scores[i], tops[i], splat(0)
        for j in range(0, columns, LANES):
            term = _exp(load(row, j, j + LANES) - largest)
            store(row, j, j + LANES, term)
            total += term
        totals[i] = lane_sum(total)
    loss = splat(0)
    for i in range(0, count, LANES):
        top, weight = load(tops, i, count), load(weights, i, count)
        margin = top - load(answers, i, count)
        extra_term = _exp(load(extras, i, count) - top)
        others = load(totals, i, count) + extra_term
        total = others + _exp(0 - margin)
        loss += weight * (margin + log(total))
        scale = weight / total
        store(answers, i, count, 0 - others * scale)
        store(extras, i, count, extra_term * scale)
        store(totals, i, count, scale)
    for i in range(count):
        row, factor = scores[i], totals[i]
        for j in range(0, columns, LANES):
            store(row, j, j + LANES, load(row, j, j + LANES) * factor)
    return lane_sum(loss)


@inner
def start_with_n3(
    x: np.ndarray, centre: np.ndarray, weight: np.float32, paired: bool, out: np.ndarray
) -> Any:
    """Set `out` to the gradient of the cubed moduli of `x - centre`, and return them by lanes."""
    cubes, factor = splat(0), np.float32(3) * weight
    if paired:
        half = len(x) // 2
        x_imag, centre_imag, out_imag = x[half:], centre[half:], out[half:]
        for k in range(0, half, LANES):
            real = load(x, k, half) - load(centre, k, half)
            imaginary = load(x_imag, k, half) - load(centre_imag, k, half)
            square = real * real + imaginary * imaginary
            modulus = sqrt(square)
            cubes += square * modulus
            store(out, k, half, modulus * factor * real)
            store(out_imag, k, half, modulus * factor * imaginary)
    else:
        for k in range(0, len(x), LANES):
            part = load(x, k, len(x)) - load(centre, k, len(x))
            signed_square = magnitude(part) * part
            cubes += signed_square * part
            store(out, k, len(x), signed_square * factor)
    return cubes * weight
