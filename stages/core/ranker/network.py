"""The network that scores a shortlist. A softmax turns its scores into shares of the answers."""

from typing import NamedTuple

import numpy as np

from stages.core.graph.model import log_softmax
from stages.core.ranker.gathering import NO_NODE


class Network(NamedTuple):
    """One hidden layer beside a linear one.

    `biases` and `linear` have a row for each relation. Row 0 serves those with none of their own.
    """

    inner: np.ndarray
    biases: np.ndarray
    outer: np.ndarray
    linear: np.ndarray

    def hidden(self, features: np.ndarray, rows: np.ndarray) -> np.ndarray:
        # Each query has a product of its own, so its rounding depends on no other.
        hidden = features @ self.inner
        hidden += self.biases[rows, None]
        return np.maximum(hidden, 0, out=hidden)

    def logits(
        self, features: np.ndarray, rows: np.ndarray, hidden: np.ndarray | None = None
    ) -> np.ndarray:
        hidden = self.hidden(features, rows) if hidden is None else hidden
        return hidden @ self.outer + (features @ self.linear[rows, :, None])[..., 0]


def log_shares(logits: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """The last place is "none of these". An empty place has minus infinity."""
    logits = logits.astype(np.float64)
    logits[:, :-1][nodes == NO_NODE] = -np.inf
    return log_softmax(logits)
