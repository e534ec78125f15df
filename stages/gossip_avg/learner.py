"""One node's dual averaging (Tsianos and Rabbat, 2014), with AdaGrad's diagonal as its prox."""

from dataclasses import dataclass

import numpy as np

from stages.core.fitting.objective import Objective, Targets
from stages.core.fitting.scaling import Moments, Scaling, inverse_roots, start_weights
from stages.core.runtime.feature_rows import Matrix
from stages.core.runtime.jit import kernel

_RATE = 3.0
_NETWORK_RATE = 0.5


@dataclass(frozen=True)
class Geometry:
    """What sizes the steps. All nodes hold the same, with one entry for each weight.

    A weight is `start + factors * scaled`, and an intercept also takes up the `centres`.
    """

    objective: Objective
    start: np.ndarray
    centres: np.ndarray
    factors: np.ndarray
    penalties: np.ndarray
    rate: float
    floor: float

    @classmethod
    def of(
        cls,
        objective: Objective,
        moments: Moments,
        density: np.ndarray,
        label_mean: float,
        label_spread: float,
        seed: int,
    ) -> "Geometry":
        """`density` is the share of the rows in which each feature is not 0."""
        centres = moments.centres(objective.intercept)
        spreads = moments.spreads(centres)
        # A rare feature is sized by the values that it has, or its few rows would weigh too much.
        sizes = spreads / np.maximum(density, 1e-300) + objective.l2
        scaling = Scaling(objective, centres, inverse_roots(sizes), objective.intercept)
        factors, penalties = np.ones(objective.size), np.full(objective.size, objective.l2)
        objective.tables(factors)[0][:-1] = scaling.factors[:, None]
        for table, own in zip(*map(objective.tables, (factors, penalties)), strict=True):
            table[-1], own[-1] = objective.intercept, 0
        if objective.hidden:
            objective.tables(factors)[1][:] *= label_spread
        else:
            factors *= label_spread
        row_length = float(np.sqrt(1 + spreads @ scaling.factors**2))
        rate = min(_NETWORK_RATE if objective.hidden else 1, _RATE / row_length)
        start = start_weights(objective, scaling, label_mean, seed)
        return cls(objective, start, centres, factors, penalties, rate, label_spread**2)


@kernel
def _add_gradient(
    gradient: np.ndarray,
    outputs: int,
    centres: np.ndarray,
    factors: np.ndarray,
    nodes: int,
    sums: np.ndarray,
) -> None:
    """Add the gradient in scaled weights to `sums`, and leave `gradient` as zeros."""
    last = len(centres) * outputs
    for j in range(outputs):
        derivative = gradient[last + j]
        for feature in range(len(centres)):
            gradient[np.uint64(feature * outputs + j)] -= centres[feature] * derivative
    for k in range(len(gradient)):
        sums[k] += nodes * factors[k] * gradient[k]
        gradient[k] = 0


@kernel
def _choose_weights(
    state: np.ndarray,
    earlier: np.ndarray,
    geometry: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    outputs: int,
    rate: float,
    floor: float,
    rows: float,
    blend: float,
    weights: np.ndarray,
    mean: np.ndarray,
) -> None:
    """The minimum of the summed gradients' plane, the penalty of `rows` rows, and the prox."""
    start, centres, factors, penalties = geometry
    sums, squares = state[: len(weights)], state[len(weights) :]
    for k in range(len(weights)):
        # The averaged gradient, not this node's own: so shards of one class each do no harm.
        squares[k] += (sums[k] - earlier[k]) ** 2
        earlier[k] = sums[k]
        prox = (np.sqrt(max(squares[k], 0.0)) + floor) / rate
        pull = rows * penalties[k] * factors[k]
        weights[k] = -factors[k] * (sums[k] + pull * start[k]) / (prox + pull * factors[k])
    last = len(centres) * outputs
    for j in range(outputs):
        offset = 0.0
        for feature in range(len(centres)):
            offset += centres[feature] * weights[np.uint64(feature * outputs + j)]
        weights[last + j] -= offset
    for k in range(len(weights)):
        weights[k] += start[k]
        mean[k] += blend * (weights[k] - mean[k])


class Learner:
    """`state` holds the sum of all nodes' gradients so far, and then that of their squares.

    Between `learn` and `settle` the caller averages it with the other nodes'.
    """

    def __init__(self, geometry: Geometry, nodes: int, batch_rows: float) -> None:
        self._geometry, self._nodes, self._batch_rows = geometry, nodes, batch_rows
        self._objective, self._outputs = geometry.objective, geometry.objective.shapes[0][1]
        self._arrays = geometry.start, geometry.centres, geometry.factors, geometry.penalties
        size = self._objective.size
        self.state = np.zeros(2 * size)
        self.weights, self.mean = geometry.start.copy(), geometry.start.copy()
        self._gradient, self._earlier = np.zeros(size), np.zeros(size)

    def snapshot(self) -> np.ndarray:
        return np.concatenate([self.state, self.weights, self.mean])

    def restore(self, snapshot: np.ndarray) -> None:
        size = self._objective.size
        self.state, self.weights, self.mean = np.split(snapshot.copy(), [2 * size, 3 * size])
        self._earlier[:] = self.state[:size]

    def learn(self, matrix: Matrix, targets: Targets, rows: np.ndarray) -> float:
        """Return the summed loss of `rows`, as predicted before anything is learned from them."""
        geometry, gradient = self._geometry, self._gradient
        loss = self._objective.add_sums(matrix, targets, rows, self.weights, gradient)
        _add_gradient(
            gradient, self._outputs, geometry.centres, geometry.factors, self._nodes, self.state
        )
        return loss

    def settle(self, averaged: np.ndarray, rounds_done: int) -> None:
        """Round t weighs t^2 in the mean, which so forgets the poor start."""
        self.state, geometry = averaged, self._geometry
        rows, blend = rounds_done * self._batch_rows, 3 / (rounds_done + 2)
        step = self._outputs, geometry.rate, geometry.floor, rows, blend
        _choose_weights(averaged, self._earlier, self._arrays, *step, self.weights, self.mean)
