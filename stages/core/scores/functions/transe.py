"""TransE (Bordes et al., 2013): a relation moves the anchor, and the nearest node wins."""

import numpy as np

from stages.core.runtime.jit import kernel
from stages.core.scores.function import Operator, ScoreFunction


@kernel
def _make_queries(
    inverse: bool, anchors: np.ndarray, table: np.ndarray, rows: np.ndarray, out: np.ndarray
) -> None:
    sign = np.float32(-1 if inverse else 1)
    for i in range(len(anchors)):
        a, b, q = anchors[i], table[rows[i]], out[i]
        for k in range(len(q)):
            q[k] = sign * a[k] + b[k]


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
    sign = np.float32(-1 if inverse else 1)
    for i in range(len(anchors)):
        dq, da, db = d_queries[i], d_anchors[i], d_table[rows[i]]
        for k in range(len(dq)):
            da[k] += sign * dq[k]
        for k in range(len(dq)):
            db[k] += dq[k]


FUNCTION = ScoreFunction(
    Operator(
        _make_queries, _add_gradients, lambda a, b: a + b, lambda a, b, dq: (dq, dq), lambda a: -a
    ),
    distance=True,
    # Nodes must be free to lie far apart.
    n3=0.0,
)
