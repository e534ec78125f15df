"""DAve-QN (Soori, Mishchenko, Mokhtari, Mehri Dehnavi and Gürbüzbalaban, 2020), on rank 0.

Rank 0 keeps the minimum of the sum of the workers' models, and sends it to whoever has just
answered. Each worker takes the same point once an iteration, in its own time: that check gives
the true objective and gradient, with no pass of its own and no wait.
"""

from dataclasses import dataclass, field

import numpy as np

from stages.core.fitting.objective import Objective
from stages.core.fitting.scaling import Scaling
from stages.core.runtime.errors import InputError
from stages.core.runtime.message import Message
from stages.core.runtime.units import format_size
from stages.optimize_qn.dave_worker import Symmetric, Update
from stages.optimize_qn.journal import Estimate
from stages.optimize_qn.problem import Problem

_FIRST_DAMPING = 0.02
_STALL_ITERATIONS = 50
# The models start too steep, so their inverse understates what is left to gain.
_MARGIN = 100


def check_matrix_room(objective: Objective, free: int) -> None:
    """Rank 0 holds its own model, the inverse of the sum, and the blocks that they start from."""
    if (need := 8 * (2 * objective.size**2 + 6 * (objective.features + 1) ** 2)) > free:
        raise InputError(
            f"--method dave keeps a matrix of {objective.size} x {objective.size} weights, and "
            f"needs {format_size(need)} of memory a rank: use --method lbfgs, or raise --memory"
        )


class ModelSum:
    """The minimum of the summed models, and the inverse of their summed matrices."""

    def __init__(self, bound: np.ndarray, outputs: int, gradient: np.ndarray) -> None:
        # With repeated features a plain inverse is far from symmetric, and one triangle is used.
        values, vectors = np.linalg.eigh(bound)
        self.inverse = Symmetric((vectors / values) @ vectors.T, outputs)
        self.point = -self.inverse.times(gradient)

    def absorb(self, update: Update, at: np.ndarray) -> None:
        """One worker's model has moved to `at`. This works on differences, to keep digits."""
        tilt, y, q = update.change - update.q, update.y, update.q
        if update.trust:
            since = self.point - at
            tilt += y * (y @ since / update.alpha) - q * (q @ since / update.beta)
            v = self.inverse.times(y)
            self.inverse.add_outer(-1 / (update.alpha + v @ y), v)
            w = self.inverse.times(q)
            self.inverse.add_outer(1 / (update.beta - w @ q), w)
        self.point = self.point - self.inverse.times(tilt)


@dataclass
class _Check:
    point: np.ndarray
    asked: set[int] = field(default_factory=set)
    answers: dict[int, Message] = field(default_factory=dict)


class Dave:
    def __init__(self, problem: Problem, scaling: Scaling) -> None:
        self._problem, self._pool, self._scaling = problem, problem.pool, scaling
        self._damping = _FIRST_DAMPING

    def minimise(self, weights: np.ndarray) -> tuple[Estimate, str]:
        """After a divergence or the loss of a rank, the models start again from the best point."""
        while True:
            members = set(self._pool.live)
            with np.errstate(all="ignore"):
                best, ended_by = self._descend(weights, members)
            if members != self._pool.live:
                if ended_by == "max_iterations":
                    return self._problem.measure(best.weights), ended_by
            elif ended_by:
                return best, ended_by
            elif best.weights is weights and self._damping > 0.9:
                return best, "stalled"
            else:
                self._damping **= 0.5
            weights = best.weights

    def _descend(self, origin: np.ndarray, members: set[int]) -> tuple[Estimate, str | None]:
        problem, pool, scaling = self._problem, self._pool, self._scaling
        answers = self._restart(origin)
        best, gradient = self._estimate(origin, answers)
        bound = sum(answer.arrays["bound"] for answer in answers.values())
        models = ModelSum(np.asarray(bound), problem.objective.shapes[0][1], gradient)
        ceiling, least, idle_iterations = 2 * best.objective, np.inf, 0
        points = dict.fromkeys(members, np.zeros(len(origin)))
        while not problem.out_of_iterations:
            check = _Check(models.point)
            while len(check.answers) < len(members):
                if pool.live != members:
                    return best, None
                self._serve(models, points, check, best.objective)
            estimate, gradient = self._estimate(
                origin + scaling.weights(check.point), check.answers
            )
            if not estimate.objective <= ceiling:
                return best, None
            problem.journal.record(estimate)
            decrement = abs(float(gradient @ models.inverse.times(gradient)))
            if _MARGIN * decrement <= problem.allowed_decrement(estimate.objective):
                return estimate, "converged"
            progressed = estimate.objective < best.objective * (1 - 1e-13)
            idle_iterations = 0 if progressed or decrement < 0.8 * least else idle_iterations + 1
            best, least = estimate if progressed else best, min(least, decrement)
            if idle_iterations == _STALL_ITERATIONS:
                return best, None
        return best, "max_iterations"

    def _restart(self, origin: np.ndarray) -> dict[int, Message]:
        scaling = self._scaling
        fields = {
            "task": "restart",
            "rows": max(1, sum(self._problem.rows_by_rank[rank] for rank in self._pool.live)),
            "damping": self._damping,
            "factor": scaling.intercept_factor,
        }
        arrays = {"weights": origin, "centres": scaling.centres, "factors": scaling.factors}
        return self._pool.round(Message(fields, arrays))

    def _estimate(
        self, weights: np.ndarray, answers: dict[int, Message]
    ) -> tuple[Estimate, np.ndarray]:
        objective = sum(answer.fields["value"] for answer in answers.values())
        gradient = np.sum([answer.arrays["gradient"] for answer in answers.values()], axis=0)
        estimate = Estimate(weights, objective, float(np.linalg.norm(gradient)), sorted(answers))
        return estimate, self._scaling.gradient(gradient)

    def _serve(
        self, models: ModelSum, points: dict[int, np.ndarray], check: _Check, objective: float
    ) -> None:
        """Give each idle worker a point, and take in the next answers."""
        for rank in self._pool.idle:
            checking, step = rank not in check.asked, models.point - points[rank]
            # A worker that has nothing new to learn rests until another moves the point.
            if checking or _MARGIN * (step @ step) > self._problem.allowed_decrement(objective):
                check.asked.add(rank)
                points[rank] = check.point if checking else models.point
                request = Message({"task": "update", "check": checking}, {"point": points[rank]})
                self._pool.ask([rank], request)
        for rank, answer in self._pool.collect().items():
            change, q = answer.arrays["change"], answer.arrays["q"]
            models.absorb(Update(change, q, *answer.fields["scalars"]), points[rank])
            if "gradient" in answer.arrays:
                check.answers[rank] = answer
