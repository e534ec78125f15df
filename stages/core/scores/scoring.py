"""The score of an edge, written once for training, evaluation and prediction.

An operator turns an anchor node and a relation into a query, and a candidate scores
`query . candidate`. TransE subtracts half the candidate's squared length, which differs from
minus half the squared distance only by a constant for each query.
"""

import numpy as np

from stages.core.runtime.jit import kernel

COMPLEX, DISTMULT, TRANSE, DOT = range(4)
OPERATORS = {"complex": COMPLEX, "distmult": DISTMULT, "transe": TRANSE, "dot": DOT, "sage": DOT}


@kernel
def make_queries(
    operator: int,
    inverse: bool,
    anchors: np.ndarray,
    table: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
) -> None:
    """`out[i] = anchors[i] (operator) table[rows[i]]`. ComplEx keeps real parts, then imaginary.

    With `inverse` the anchor is conjugated or negated. From a head and a tail, that gives the
    query whose candidates are relations.
    """
    sign = np.float32(-1 if inverse else 1)
    dim = anchors.shape[1]
    half = dim // 2
    for i in range(len(anchors)):
        a, b, q = anchors[i], table[rows[i]], out[i]
        if operator == COMPLEX:
            a_imag, b_imag, q_imag = a[half:], b[half:], q[half:]
            for k in range(half):
                q[k] = a[k] * b[k] - sign * a_imag[k] * b_imag[k]
            for k in range(half):
                q_imag[k] = a[k] * b_imag[k] + sign * a_imag[k] * b[k]
        elif operator == DISTMULT:
            for k in range(dim):
                q[k] = a[k] * b[k]
        elif operator == TRANSE:
            for k in range(dim):
                q[k] = sign * a[k] + b[k]
        else:
            for k in range(dim):
                q[k] = a[k]


@kernel
def _add_conjugate_product(
    x: np.ndarray, x_sign: np.float32, y: np.ndarray, out_sign: np.float32, out: np.ndarray
) -> None:
    """`out += conj(x) * y`, where the signs multiply the imaginary parts of `x` and the result."""
    half = len(out) // 2
    x_imag, y_imag, out_imag = x[half:], y[half:], out[half:]
    for k in range(half):
        out[k] += x[k] * y[k] + x_sign * x_imag[k] * y_imag[k]
    for k in range(half):
        out_imag[k] += out_sign * (x[k] * y_imag[k] - x_sign * x_imag[k] * y[k])


@kernel
def add_query_gradients(
    operator: int,
    inverse: bool,
    anchors: np.ndarray,
    table: np.ndarray,
    rows: np.ndarray,
    d_queries: np.ndarray,
    d_anchors: np.ndarray,
    d_table: np.ndarray,
) -> None:
    """Carry the gradient of `make_queries`'s output back to its two inputs."""
    one, sign = np.float32(1), np.float32(-1 if inverse else 1)
    dim = anchors.shape[1]
    for i in range(len(anchors)):
        a, b, dq = anchors[i], table[rows[i]], d_queries[i]
        da, db = d_anchors[i], d_table[rows[i]]
        if operator == COMPLEX:
            _add_conjugate_product(b, one, dq, sign, da)
            _add_conjugate_product(a, sign, dq, one, db)
        elif operator == DISTMULT:
            for k in range(dim):
                da[k] += dq[k] * b[k]
            for k in range(dim):
                db[k] += dq[k] * a[k]
        else:
            for k in range(dim):
                da[k] += sign * dq[k]
            if operator == TRANSE:
                for k in range(dim):
                    db[k] += dq[k]


def squared_lengths(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", vectors, vectors)


def candidate_offsets(operator: int, candidates: np.ndarray) -> np.ndarray:
    """What each candidate adds to its product with a query."""
    if operator == TRANSE:
        return squared_lengths(candidates) * np.float32(-0.5)
    return np.zeros(len(candidates), np.float32)


def pair_scores(operator: int, queries: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """The score that users see, row by row: the product, or for TransE minus the distance."""
    queries = queries.astype(np.float64)
    if operator == TRANSE:
        return -np.sqrt(squared_lengths(queries - candidates))
    return (queries * candidates).sum(axis=1)
