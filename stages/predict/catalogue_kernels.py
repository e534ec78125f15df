"""Rule candidates out by upper bounds on their scores, and score the rest as the scan does.

A score is at most the bias, plus the product over some floats, plus the lengths of the candidate
and of the query's other floats multiplied. A block starts with no floats, and takes more, the
query's largest first, until few of its candidates can still be answers. Those products use a copy
in 8 bits, and the bound adds all that rounding can have changed.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from stages.core.runtime.jit import inner, lean_kernel, prefetch
from stages.core.runtime.simd import CACHE_LINE, FLOATS, LANES, Vector, add_to, splat
from stages.core.scores.rank_kernels import exact_score
from stages.core.scores.top_kernels import is_among, offer

BLOCK_NODES = 256
# The floats that are taken between two counts. Codes are padded to a multiple of it.
STAGE_FLOATS = 32
# Scoring so few candidates exactly costs less than more stages.
_FEW = 6
# Far more than the rounding of any sum in float64, as a share of its terms.
_SLACK = 1e-9
LENGTH, _STEP, _ERROR = range(3)


@lean_kernel
def round_block(vectors: np.ndarray, width: int, codes: np.ndarray, measures: np.ndarray) -> None:
    """Write the first `width` floats of row j as whole steps, to column j of `codes`.

    Its measures are the length of those floats, the step, and a bound on the error of a product
    with a unit vector, whose sum is taken in float32.
    """
    for j in range(len(vectors)):
        row, largest, square, error = vectors[j], 1e-300, 0.0, 0.0
        for k in range(width):
            largest = max(largest, abs(np.float64(row[k])))
        step = largest / 127
        for k in range(width):
            value = np.float64(row[k])
            code = np.rint(value / step)
            codes[k, j] = code
            square += value * value
            error += (value - code * step) ** 2
        length, error = np.sqrt(square) * (1 + _SLACK), np.sqrt(error)
        measures[LENGTH, j], measures[_STEP, j] = length, step
        measures[_ERROR, j] = error + (width + 16) * 2.0**-23 * (length + error)


@inner
def _above(term: float) -> float:
    return term + _SLACK * abs(term)


@inner
def _block_bound(weights: np.ndarray, length: float, least: np.ndarray, most: np.ndarray) -> float:
    total = length * most[-1] + _above(most[-2])
    for k in range(len(weights)):
        total += _above(max(weights[k] * least[k], weights[k] * most[k]))
    return total


@inner
def _start_bounds(
    weights: np.ndarray, length: float, errors: np.ndarray, biases: np.ndarray, bases: np.ndarray
) -> None:
    """The part of each bound that no stage changes."""
    for j in range(BLOCK_NODES):
        bases[j] = length * errors[j] + _above(biases[-1, j])
    for k in range(len(weights)):
        column, weight = biases[k], np.float64(weights[k])
        for j in range(BLOCK_NODES):
            bases[j] += _above(weight * column[j])


@intrinsic
def _load_codes(_typing: Any, codes: Any, _start: Any) -> Any:
    """LANES of a contiguous array's bytes, as floats."""

    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        data = context.make_array(codes)(context, builder, arguments[0]).data
        kind = ir.VectorType(ir.IntType(8), LANES)
        address = builder.bitcast(builder.gep(data, [arguments[1]]), kind.as_pointer())
        return builder.sitofp(builder.load(address, align=1), FLOATS)

    return Vector(types.float32)(codes, types.int64), build


@inner
def _add_stage(factors: np.ndarray, order: np.ndarray, codes: np.ndarray, sums: np.ndarray) -> None:
    """Add the products of the first floats in `order`. Four sums hide each other's latency."""
    for k in range(STAGE_FLOATS):
        for line in range(0, BLOCK_NODES, CACHE_LINE):
            prefetch(codes, order[k] * BLOCK_NODES + line)
    for j in range(0, BLOCK_NODES, 4 * LANES):
        a = b = c = d = splat(0)
        for k in range(STAGE_FLOATS):
            start, factor = order[k] * BLOCK_NODES + j, factors[k]
            a += _load_codes(codes, start) * factor
            b += _load_codes(codes, start + LANES) * factor
            c += _load_codes(codes, start + 2 * LANES) * factor
            d += _load_codes(codes, start + 3 * LANES) * factor
        add_to(sums, j, j + LANES, a)
        add_to(sums, j + LANES, j + 2 * LANES, b)
        add_to(sums, j + 2 * LANES, j + 3 * LANES, c)
        add_to(sums, j + 3 * LANES, j + 4 * LANES, d)


@inner
def _count_open(
    sums: np.ndarray,
    rest: float,
    measures: np.ndarray,
    bases: np.ndarray,
    floor: float,
    bounds: np.ndarray,
) -> int:
    """Set the bounds, and count those that reach the `floor`. NaN never does."""
    lengths, steps, count = measures[LENGTH], measures[_STEP], 0
    for j in range(BLOCK_NODES):
        bounds[j] = sums[j] * steps[j] + rest * lengths[j] + bases[j]
        count += bounds[j] >= floor
    return count


@lean_kernel
def sort_floats(
    queries: np.ndarray, width: int, orders: np.ndarray, factors: np.ndarray, rests: np.ndarray
) -> None:
    """Write each query's floats in its order, and the length of those from each stage on."""
    for i in range(len(queries)):
        square = 0.0
        for k in range(width - 1, -1, -1):
            factors[i, k] = queries[i, orders[i, k]]
            square += np.float64(factors[i, k]) ** 2
            if k % STAGE_FLOATS == 0:
                rests[i, k // STAGE_FLOATS] = np.sqrt(square)


@lean_kernel
def offer_blocks(
    first: int,
    distance: bool,
    vectors: np.ndarray,
    nodes: np.ndarray,
    codes: np.ndarray,
    measures: np.ndarray,
    biases: np.ndarray,
    extremes: np.ndarray,
    is_shown: np.ndarray,
    queries: np.ndarray,
    orders: np.ndarray,
    factors: np.ndarray,
    rests: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    known: np.ndarray,
    best_scores: np.ndarray,
    best_nodes: np.ndarray,
    sums: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Returns the count of codes read. All queries take a block in turn, so it is fetched once."""
    width, stages, bases, bounds = queries.shape[1] - biases.shape[1] + 1, 0, scratch[0], scratch[1]
    for block in range(len(codes)):
        own, least, most = nodes[block * BLOCK_NODES :], extremes[block, 0], extremes[block, 1]
        for i in range(len(queries)):
            query, scores, length = queries[i], best_scores[i], rests[i, 0]
            if _block_bound(query[width:], length, least, most) < scores[0]:
                continue
            _start_bounds(query[width:], length, measures[block, _ERROR], biases[block], bases)
            for j in range(BLOCK_NODES):
                sums[j] = 0
            for j in range(min(BLOCK_NODES, len(own)) if len(is_shown) else 0):
                if not is_shown[own[j] - first]:
                    bases[j] = np.nan
            for stage in range(rests.shape[1]):
                count = _count_open(
                    sums, rests[i, stage], measures[block], bases, scores[0], bounds
                )
                if count <= _FEW or rests[i, stage] == 0:
                    break
                done = stage * STAGE_FLOATS
                _add_stage(factors[i][done:], orders[i][done:], codes[block], sums)
                stages += 1
            hidden = known[starts[i] : stops[i]]
            for j in range(BLOCK_NODES if count else 0):
                if bounds[j] >= scores[0] and not is_among(hidden, own[j]):
                    score = exact_score(query, vectors[own[j] - first], distance)
                    offer(scores, best_nodes[i], score, own[j])
    return stages * STAGE_FLOATS * BLOCK_NODES
