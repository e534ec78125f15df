"""The network that scores a shortlist. A softmax turns its scores into shares of the answers."""

from typing import NamedTuple

import numpy as np

from stages.core.graph.target import log_softmax
from stages.core.ranker.gathering import NO_NODE
from stages.core.runtime.jit import lean_kernel
from stages.core.runtime.simd import LANES, lane_sum, load, splat, where


class Network(NamedTuple):
    """One hidden layer beside a linear one.

    `biases` and `linear` have a row for each relation. Row 0 serves those with none of their own.
    """

    inner: np.ndarray
    biases: np.ndarray
    outer: np.ndarray
    linear: np.ndarray

    def logits(self, features: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Not by BLAS, whose rounding would follow the threads of a caller's process."""
        out = np.empty(features.shape[:2], np.float32)
        _forward(self, features, rows, out)
        return out


@lean_kernel
def _forward(network: Network, features: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    width = len(network.outer)
    for query in range(len(features)):
        bias, linear = network.biases[rows[query]], network.linear[rows[query]]
        for place in range(features.shape[1]):
            own, total = features[query, place], splat(0)
            for k in range(0, width, LANES):
                unit = load(bias, k, width)
                for column in range(len(own)):
                    unit += load(network.inner[column], k, width) * own[column]
                total += where(unit < 0, 0, unit) * load(network.outer, k, width)
            for k in range(0, len(own), LANES):
                total += load(own, k, len(own)) * load(linear, k, len(own))
            out[query, place] = lane_sum(total)


def log_shares(logits: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """The last place is "none of these". An empty place has minus infinity."""
    logits = logits.astype(np.float64)
    logits[:, :-1][nodes == NO_NODE] = -np.inf
    return log_softmax(logits)
