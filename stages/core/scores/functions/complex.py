"""ComplEx (Trouillon et al., 2016): a relation multiplies each complex number of the anchor."""

import numpy as np

from stages.core.runtime.jit import lean_kernel
from stages.core.runtime.simd import LANES, add_to, load, store
from stages.core.scores.function import Operator, ScoreFunction, Tensor


@lean_kernel
def _make_queries(
    inverse: bool, anchors: np.ndarray, table: np.ndarray, rows: np.ndarray, out: np.ndarray
) -> None:
    sign, half = np.float32(-1 if inverse else 1), anchors.shape[1] // 2
    for i in range(len(anchors)):
        a, b, q = anchors[i], table[rows[i]], out[i]
        a_imag, b_imag, q_imag = a[half:], b[half:], q[half:]
        for k in range(0, half, LANES):
            x, x_imag = load(a, k, half), load(a_imag, k, half) * sign
            y, y_imag = load(b, k, half), load(b_imag, k, half)
            store(q, k, half, x * y - x_imag * y_imag)
            store(q_imag, k, half, x * y_imag + x_imag * y)


@lean_kernel
def _add_gradients(
    inverse: bool,
    anchors: np.ndarray,
    table: np.ndarray,
    rows: np.ndarray,
    d_queries: np.ndarray,
    d_anchors: np.ndarray,
    d_table: np.ndarray,
) -> None:
    """Each factor's gradient is the query's, times the conjugate of the other factor."""
    sign, half = np.float32(-1 if inverse else 1), anchors.shape[1] // 2
    for i in range(len(anchors)):
        a, b, dq, da, db = anchors[i], table[rows[i]], d_queries[i], d_anchors[i], d_table[rows[i]]
        for k in range(0, half, LANES):
            x, x_imag = load(a, k, half), load(a[half:], k, half) * sign
            y, y_imag = load(b, k, half), load(b[half:], k, half)
            d, d_imag = load(dq, k, half), load(dq[half:], k, half)
            add_to(da, k, half, y * d + y_imag * d_imag)
            add_to(da[half:], k, half, (y * d_imag - y_imag * d) * sign)
            add_to(db, k, half, x * d + x_imag * d_imag)
            add_to(db[half:], k, half, x * d_imag - x_imag * d)


def join_parts(real: Tensor, imaginary: Tensor) -> Tensor:
    both = real.tile(2)
    both[..., real.shape[-1] :] = imaginary
    return both


def _conjugate(x: Tensor) -> Tensor:
    real, imaginary = x.chunk(2, -1)
    return join_parts(real, -imaginary)


def _product(x: Tensor, y: Tensor) -> Tensor:
    (a, b), (c, d) = x.chunk(2, -1), y.chunk(2, -1)
    return join_parts(a * c - b * d, a * d + b * c)


def _product_gradients(x: Tensor, y: Tensor, d_out: Tensor) -> tuple[Tensor, Tensor]:
    return _product(_conjugate(y), d_out), _product(_conjugate(x), d_out)


FUNCTION = ScoreFunction(
    Operator(_make_queries, _add_gradients, _product, _product_gradients, _conjugate),
    paired=True,
    sparse_lr_factor=2.0,
)
