"""ComplEx (Trouillon et al., 2016): a relation multiplies each complex number of the anchor."""

import numpy as np

from stages.core.runtime.jit import kernel
from stages.core.scores.function import Operator, ScoreFunction, Tensor


@kernel
def _make_queries(
    inverse: bool, anchors: np.ndarray, table: np.ndarray, rows: np.ndarray, out: np.ndarray
) -> None:
    sign, half = np.float32(-1 if inverse else 1), anchors.shape[1] // 2
    for i in range(len(anchors)):
        a, b, q = anchors[i], table[rows[i]], out[i]
        a_imag, b_imag, q_imag = a[half:], b[half:], q[half:]
        for k in range(half):
            q[k] = a[k] * b[k] - sign * a_imag[k] * b_imag[k]
        for k in range(half):
            q_imag[k] = a[k] * b_imag[k] + sign * a_imag[k] * b[k]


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
def _add_gradients(
    inverse: bool,
    anchors: np.ndarray,
    table: np.ndarray,
    rows: np.ndarray,
    d_queries: np.ndarray,
    d_anchors: np.ndarray,
    d_table: np.ndarray,
) -> None:
    one, sign = np.float32(1), np.float32(-1 if inverse else 1)
    for i in range(len(anchors)):
        _add_conjugate_product(table[rows[i]], one, d_queries[i], sign, d_anchors[i])
        _add_conjugate_product(anchors[i], sign, d_queries[i], one, d_table[rows[i]])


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
    Operator(_make_queries, _add_gradients, _product, _product_gradients, _conjugate), paired=True
)
