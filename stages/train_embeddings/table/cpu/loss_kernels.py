"""The softmax loss and the N3 penalty, each fused with its gradient."""

import numpy as np

from stages.core.runtime.jit import kernel

# A term this far below the largest is dropped, which also keeps denormal numbers out.
_NEGLIGIBLE = np.float32(-25)
_HIDDEN = np.float32(-1e30)


@kernel
def _exp(x: np.float32) -> np.float32:
    """exp(x) for x <= 0, to about 1e-7, in operations that vectorise. NaN stays NaN."""
    scaled = x * np.float32(1.442695041)
    whole = np.floor(scaled + np.float32(0.5))
    f = scaled - whole
    power = np.float32(1.339086e-3) * f + np.float32(9.676031e-3)
    power = power * f + np.float32(5.550357e-2)
    power = power * f + np.float32(2.402211e-1)
    power = power * f + np.float32(6.931472e-1)
    power = power * f + np.float32(1)
    # Adding 1.5 * 2^23 leaves a whole number in the low bits, and a shift makes it an exponent.
    bits = np.float32(whole + np.float32(12582912 + 127)).view(np.int32)
    value = power * np.int32(bits << 23).view(np.float32)
    return np.float32(0) if x < _NEGLIGIBLE else value


@kernel
def _score(query: np.ndarray, candidate: np.ndarray, shrink: np.float32) -> np.float32:
    total = np.float32(0)
    for k in range(len(query)):
        total += (query[k] - shrink * candidate[k]) * candidate[k]
    return total


@kernel
def softmax(
    scores: np.ndarray,
    offsets: np.ndarray,
    candidate_ids: np.ndarray,
    queries: np.ndarray,
    table: np.ndarray,
    table_ids: np.ndarray,
    picks: np.ndarray,
    weights: np.ndarray,
    distance: bool,
    d_picks: np.ndarray,
) -> float:
    """Return the weighted loss, and replace `scores` by its gradient.

    `picks[0, i]` is the row of `table` that answers query i. `picks[1, i]` is one more negative
    that always counts, unless it is the answer. Both are scored here, and hidden in `scores`.
    """
    shrink = np.float32(0.5 if distance else 0)
    loss = 0.0
    for i in range(len(scores)):
        row = scores[i]
        answer, negative = table_ids[picks[0, i]], table_ids[picks[1, i]]
        truth = _score(queries[i], table[picks[0, i]], shrink)
        extra = _HIDDEN
        if negative != answer:
            extra = _score(queries[i], table[picks[1, i]], shrink) - truth
        # Floats from 0 up are ordered as their bits are, and an integer maximum vectorises.
        top_bits = max(np.int32(0), np.float32(extra).view(np.int32))
        for j in range(len(row)):
            hidden = (candidate_ids[j] == answer) | (candidate_ids[j] == negative)
            margin = row[j] + offsets[j] - truth
            margin = _HIDDEN if hidden else margin
            row[j] = margin
            top_bits = max(top_bits, np.float32(margin).view(np.int32))
        top = np.int32(top_bits).view(np.float32)
        others = extra = _exp(extra - top)
        for j in range(len(row)):
            term = _exp(row[j] - top)
            row[j] = term
            others += term
        total = others + _exp(-top)
        scale = weights[i] / total
        for j in range(len(row)):
            row[j] *= scale
        d_picks[0, i], d_picks[1, i] = -others * scale, extra * scale
        loss += weights[i] * (top + np.log(total))
    return loss


@kernel
def add_pick_gradients(
    queries: np.ndarray,
    table: np.ndarray,
    picks: np.ndarray,
    d_picks: np.ndarray,
    distance: bool,
    d_queries: np.ndarray,
    d_table: np.ndarray,
) -> None:
    """Carry the gradients of the two scores that `softmax` computed itself."""
    shrink = np.float32(1 if distance else 0)
    for i in range(len(queries)):
        query, d_query = queries[i], d_queries[i]
        for which in range(2):
            d_score = d_picks[which, i]
            if d_score != 0:
                picked, d_picked = table[picks[which, i]], d_table[picks[which, i]]
                for k in range(len(query)):
                    d_query[k] += d_score * picked[k]
                for k in range(len(query)):
                    d_picked[k] += d_score * (query[k] - shrink * picked[k])


@kernel
def start_with_n3(table: np.ndarray, weights: np.ndarray, paired: bool, out: np.ndarray) -> float:
    """Return the weighted sum of cubed moduli, and set `out` to its gradient."""
    dim = table.shape[1]
    half = dim // 2
    penalty = 0.0
    for i in range(len(table)):
        x, gradient = table[i], out[i]
        factor, cubes = np.float32(3) * weights[i], np.float32(0)
        if paired:
            x_imag, gradient_imag = x[half:], gradient[half:]
            for k in range(half):
                real, imaginary = x[k], x_imag[k]
                square = real * real + imaginary * imaginary
                modulus = np.sqrt(square)
                cubes += square * modulus
                gradient[k] = factor * modulus * real
                gradient_imag[k] = factor * modulus * imaginary
        else:
            for k in range(dim):
                signed_square = abs(x[k]) * x[k]
                cubes += signed_square * x[k]
                gradient[k] = factor * signed_square
        penalty += weights[i] * cubes
    return penalty
