"""The dot product of the two ends. A relation has no vector."""

import numpy as np

from stages.core.runtime.jit import lean_kernel
from stages.core.runtime.simd import LANES, add_to, load, store
from stages.core.scores.function import Operator, RelationForm, ScoreFunction


@lean_kernel
def _make_queries(
    inverse: bool, anchors: np.ndarray, table: np.ndarray, rows: np.ndarray, out: np.ndarray
) -> None:
    dim = anchors.shape[1]
    for i in range(len(anchors)):
        for k in range(0, dim, LANES):
            store(out[i], k, dim, load(anchors[i], k, dim))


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
        for k in range(0, dim, LANES):
            add_to(d_anchors[i], k, dim, load(d_queries[i], k, dim))


FUNCTION = ScoreFunction(
    Operator(_make_queries, _add_gradients, lambda a, b: a, lambda a, b, dq: (dq, b), lambda a: a),
    relation=RelationForm(width=lambda dim: 0),
    # On logs and plain graphs alike the best weight lies near this, and adaptive N3 overshoots it.
    n3=0.15,
    adapts_n3=False,
    lr_factor=1.25,
)
