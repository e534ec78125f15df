"""TransE (Bordes et al., 2013): a relation moves the anchor, and the nearest node wins."""

import numpy as np

from stages.core.runtime.jit import lean_kernel
from stages.core.runtime.simd import LANES, add_to, load, store
from stages.core.scores.function import Operator, ScoreFunction


@lean_kernel
def _make_queries(
    inverse: bool, anchors: np.ndarray, table: np.ndarray, rows: np.ndarray, out: np.ndarray
) -> None:
    sign, dim = np.float32(-1 if inverse else 1), anchors.shape[1]
    for i in range(len(anchors)):
        a, b, q = anchors[i], table[rows[i]], out[i]
        for k in range(0, dim, LANES):
            store(q, k, dim, load(a, k, dim) * sign + load(b, k, dim))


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
    sign, dim = np.float32(-1 if inverse else 1), anchors.shape[1]
    for i in range(len(anchors)):
        dq, da, db = d_queries[i], d_anchors[i], d_table[rows[i]]
        for k in range(0, dim, LANES):
            add_to(da, k, dim, load(dq, k, dim) * sign)
            add_to(db, k, dim, load(dq, k, dim))


FUNCTION = ScoreFunction(
    Operator(
        _make_queries, _add_gradients, lambda a, b: a + b, lambda a, b, dq: (dq, dq), lambda a: -a
    ),
    distance=True,
    # Nodes must be free to lie far apart.
    n3=0.0,
    adapts_n3=False,
)
