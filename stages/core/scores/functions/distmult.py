"""DistMult (Yang et al., 2015): a relation multiplies each number of the anchor."""

import numpy as np

from stages.core.runtime.jit import lean_kernel
from stages.core.runtime.simd import LANES, add_to, load, store
from stages.core.scores.function import Operator, ScoreFunction


@lean_kernel
def _make_queries(
    inverse: bool, anchors: np.ndarray, table: np.ndarray, rows: np.ndarray, out: np.ndarray
) -> None:
    dim = anchors.shape[1]
    for i in range(len(anchors)):
        a, b, q = anchors[i], table[rows[i]], out[i]
        for k in range(0, dim, LANES):
            store(q, k, dim, load(a, k, dim) * load(b, k, dim))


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
    dim = anchors.shape[1]
    for i in range(len(anchors)):
        a, b, dq, da, db = anchors[i], table[rows[i]], d_queries[i], d_anchors[i], d_table[rows[i]]
        for k in range(0, dim, LANES):
            add_to(da, k, dim, load(dq, k, dim) * load(b, k, dim))
            add_to(db, k, dim, load(dq, k, dim) * load(a, k, dim))


FUNCTION = ScoreFunction(
    Operator(
        _make_queries,
        _add_gradients,
        lambda a, b: a * b,
        lambda a, b, dq: (b * dq, a * dq),
        lambda a: a,
    )
)
