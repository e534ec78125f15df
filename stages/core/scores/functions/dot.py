"""The dot product of the two ends. A relation has no vector."""

import numpy as np

from stages.core.scores.function import Operator, RelationForm, ScoreFunction


def _make_queries(
    inverse: bool, anchors: np.ndarray, table: np.ndarray, rows: np.ndarray, out: np.ndarray
) -> None:
    out[:] = anchors


def _add_gradients(
    inverse: bool,
    anchors: np.ndarray,
    table: np.ndarray,
    rows: np.ndarray,
    d_queries: np.ndarray,
    d_anchors: np.ndarray,
    d_table: np.ndarray,
) -> None:
    d_anchors += d_queries


FUNCTION = ScoreFunction(
    Operator(_make_queries, _add_gradients, lambda a, b: a, lambda a, b, dq: (dq, b), lambda a: a),
    relation=RelationForm(width=lambda dim: 0),
)
