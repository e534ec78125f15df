"""A DAve-QN worker's quadratic model of its own shard, in the scaled weights."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from stages.core.fitting.scaling import RESOLUTION, Scaling
from stages.core.runtime.message import Message
from stages.optimize_qn.local_rows import LocalRows
from stages.optimize_qn.preconditioner import centred

_RIDGE = 1e-9


class Symmetric:
    """A matrix of which BLAS reads and updates one triangle."""

    def __init__(self, block: np.ndarray, outputs: int) -> None:
        """`block` applies to each output's weights alike."""
        self._matrix = np.zeros((len(block) * outputs,) * 2, order="F")
        for output in range(outputs):
            self._matrix[output::outputs, output::outputs] = block

    def times(self, vector: np.ndarray) -> np.ndarray:
        return blas.dsymv(1.0, self._matrix, vector)

    def add_outer(self, weight: float, vector: np.ndarray) -> None:
        blas.dsyr(weight, vector, a=self._matrix, overwrite_a=True)


class Update(NamedTuple):
    """A BFGS update: the matrix gains `yy'/alpha - qq'/beta`, where q is its product with the step.

    `y` is `trust` of the gradient's `change`, and the rest of `q`. A trust of 0 changes nothing.
    """

    change: np.ndarray
    q: np.ndarray
    trust: float
    alpha: float
    beta: float

    @property
    def y(self) -> np.ndarray:
        return self.trust * self.change + (1 - self.trust) * self.q


class LocalModel:
    """Points are offsets from the weights of the last restart."""

    def __init__(self, local: LocalRows, restart: Message) -> None:
        fields, arrays, objective = restart.fields, restart.arrays, local.objective
        self._local, self._origin = local, arrays["weights"]
        self._scaling = Scaling(objective, arrays["centres"], arrays["factors"], fields["factor"])
        self._share, self._damping = len(local.rows) / fields["rows"], fields["damping"]
        self._bound = self._hessian_bound(fields["rows"])
        self._matrix = Symmetric(self._bound, objective.shapes[0][1])
        self._point = np.zeros(objective.size)
        self._value, self._plain_gradient, self._gradient = self._evaluate(self._point)

    def _hessian_bound(self, all_rows: int) -> np.ndarray:
        """A model that starts above the loss cannot overshoot, which makes a cold start safe."""
        local, scaling, objective = self._local, self._scaling, self._local.objective
        products = local.products(np.full(len(local.rows), objective.curvature_bound / all_rows))
        factors = np.append(scaling.factors, scaling.intercept_factor)
        scaled = centred(products, scaling.centres) * np.outer(factors, factors)
        values, vectors = np.linalg.eigh(scaled)
        penalty = np.append(self._share * objective.l2 * scaling.factors**2, 0)
        # Centring cancels digits, and the bound must hold in spite of that.
        rounding = _RIDGE + 10 * RESOLUTION * products.diagonal() * factors**2
        return (vectors * np.maximum(values, 0)) @ vectors.T + np.diag(penalty + rounding)

    def _evaluate(self, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """This shard's part of the objective, and of its gradient, plain and scaled."""
        weights = self._origin + self._scaling.weights(point)
        rows, loss, sums = self._local.sums(weights, self._local.rows)
        value, gradient = self._local.objective.penalised(weights, loss, sums, max(1, rows))
        gradient *= self._share
        return self._share * value, gradient, self._scaling.gradient(gradient)

    def first_answer(self) -> Message:
        arrays = {"bound": self._bound, "gradient": self._plain_gradient}
        return Message({"value": self._value}, arrays)

    def update(self, point: np.ndarray, check: bool) -> Message:
        with np.errstate(all="ignore"):
            step, old = point - self._point, self._gradient
            self._point = point
            self._value, self._plain_gradient, self._gradient = self._evaluate(point)
            change, q = self._gradient - old, self._matrix.times(step)
            curvature, beta = float(change @ step), float(q @ step)
        # Powell's damping: one step may flatten the model only so far.
        trust = 1.0
        if not (0 < beta < np.inf and np.isfinite(curvature)):
            trust = 0.0
        elif curvature < self._damping * beta:
            trust = (1 - self._damping) * beta / (beta - curvature)
        update = Update(change, q, trust, trust * curvature + (1 - trust) * beta, beta)
        if trust:
            self._matrix.add_outer(1 / update.alpha, update.y)
            self._matrix.add_outer(-1 / beta, q)
        arrays = {"change": change, "q": q, **({"gradient": self._plain_gradient} if check else {})}
        return Message({"value": self._value, "scalars": update[2:]}, arrays)
