"""DistMult (Yang et al., 2015): a relation multiplies each number of the anchor."""

import numpy as np

from stages.core.runtime.jit import kernel
from stages.core.scores.function import Operator, ScoreFunction


@kernel
def _make_queries(
    inverse: bool, anchors: np.ndarray, table: np.ndarray, rows: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(anchors)):
        a, b, q = anchors[i], table[rows[i]], out[i]
        for k in range(len(q)):
            q[k] = a[k] * b[k]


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
    for i in range(len(anchors)):
        a, b, dq, da, db = anchors[i], table[rows[i]], d_queries[i], d_anchors[i], d_table[rows[i]]
        for k in range(len(dq)):
            da[k] += dq[k] * b[k]
        for k in range(len(dq)):
            db[k] += dq[k] * a[k]


FUNCTION = ScoreFunction(
    Operator(
        _make_queries,
        _add_gradients,
        lambda a, b: a * b,
        lambda a, b, dq: (b * dq, a * dq),
        lambda a: a,
    )
)
