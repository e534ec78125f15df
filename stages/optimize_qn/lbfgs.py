"""Multi-batch L-BFGS (Berahas, Nocedal and Takáč, 2016), with a step that needs no tuning.

A batch is the rows, or a share of the rows, of the ranks that answer in time. Both the
curvature pair and the test of a step use only the rows that two batches share.
"""

from dataclasses import dataclass

import numpy as np

from stages.core.fitting.kernels import MULTINOMIAL
from stages.core.fitting.scaling import Scaling
from stages.core.runtime.errors import GembError
from stages.core.runtime.message import Message
from stages.optimize_qn.history import History
from stages.optimize_qn.journal import Estimate
from stages.optimize_qn.preconditioner import Curvature
from stages.optimize_qn.problem import Problem, sums_request, total_of

_SUFFICIENT_DECREASE = 1e-4
# Objectives this close may differ by rounding alone, so the derivative decides.
_ROUNDING = 1e-9
_WHOLE_BATCH_TRIALS, _PARTIAL_BATCH_TRIALS = 30, 3
# Iterations with no progress after which a whole batch gives up, or a partial one grows.
_WHOLE_BATCH_STALL, _PARTIAL_BATCH_STALL = 60, 5
_FIRST_RESCALING = 6
_FAST = 0.1
# The Hessian of all classes costs about a pass over the rows for every so many weights.
_WEIGHTS_A_PASS, _MOST_JOINT_WEIGHTS = 30, 1024


@dataclass(frozen=True)
class Point:
    """Weights, and one batch's verdict on them. `gradient` is in the scaled weights."""

    estimate: Estimate
    gradient: np.ndarray
    answers: dict[int, Message]


class Lbfgs:
    def __init__(self, problem: Problem, scaling: Scaling) -> None:
        self._problem, self._options, self._scaling = problem, problem.options, scaling
        self._history = History(problem.objective.size)
        self._fraction, self._patient, self._number = problem.options.batch_fraction, False, 0
        self._best = np.full(2, np.inf)
        self._idle_iterations = 0
        logistic = problem.objective.classes and not problem.objective.hidden
        self._rescale_in = self._rescale_every = _FIRST_RESCALING if logistic else np.inf

    def minimise(self, weights: np.ndarray) -> tuple[Estimate, str]:
        """The result, measured on every shard that is left, and why the fit ended."""
        problem, here = self._problem, self._evaluate(weights)
        while True:
            direction = self._history.direction(here.gradient)
            decrement = max(here.gradient @ here.gradient, -(here.gradient @ direction))
            converged = decrement <= problem.allowed_decrement(here.estimate.objective)
            whole = self._is_whole(here)
            if (converged and whole) or problem.out_of_iterations:
                result = here.estimate if whole else problem.measure(here.estimate.weights)
                return result, "converged" if converged and whole else "max_iterations"
            stuck = not self._options.step and (converged or self._stalled(here, decrement))
            if not stuck and (there := self._step(here, direction)):
                problem.journal.record(there.estimate)
                self._rescale_in -= 1
                # Rescaling costs several passes, which a fit that gains fast has no need of.
                slow = there.gradient @ there.gradient > _FAST * (here.gradient @ here.gradient)
                due = self._rescale_in <= 0 and slow and not self._options.step
                here = self._rescale(there) if due else there
            elif not (whole and self._patient):
                here = self._widen(here)
            elif len(self._history) and not stuck:
                self._history.clear()
            else:
                return here.estimate, "stalled"

    def _is_whole(self, point: Point) -> bool:
        return self._fraction == 1 and set(point.answers) == self._problem.pool.live

    def _stalled(self, here: Point, decrement: float) -> bool:
        whole, figures = self._is_whole(here), np.array([decrement, here.estimate.objective])
        # Batches' objectives differ by chance, so only a whole one's can show progress.
        better = figures < self._best * [0.8, (1 - 1e-13) * whole]
        self._best = np.where(better, figures, self._best)
        self._idle_iterations = 0 if better.any() else self._idle_iterations + 1
        return self._idle_iterations >= (_WHOLE_BATCH_STALL if whole else _PARTIAL_BATCH_STALL)

    def _widen(self, here: Point) -> Point:
        """Double the batch or, if it is whole, wait for every rank from now on."""
        weights = here.estimate.weights
        if self._fraction < 1:
            self._fraction = min(1.0, 2 * self._fraction)
        else:
            self._patient = True
            weights = self._problem.better_start(weights)
        self._best[:], self._idle_iterations = np.inf, 0
        if weights is not here.estimate.weights or self._patient:
            return self._rescale(self._evaluate(weights))
        return self._evaluate(weights)

    def _ask(self, request: Message) -> dict[int, Message]:
        return self._problem.pool.round(request, self._patient, self._options.deadline)

    def _evaluate(self, weights: np.ndarray) -> Point:
        return self._point(weights, self._ask(sums_request(weights, self._number, self._fraction)))

    def _point(self, weights: np.ndarray, answers: dict[int, Message]) -> Point:
        objective, gradient = self._problem.value(weights, total_of(list(answers.values())))
        estimate = Estimate(weights, objective, float(np.linalg.norm(gradient)), list(answers))
        return Point(estimate, self._scaling.gradient(gradient), answers)

    def _rescale(self, here: Point) -> Point:
        """Fit the scaling to the curvature here. The pairs are in the old one, so they go."""
        self._history.clear()
        if self._rescale_every == np.inf:
            return here
        self._rescale_in = self._rescale_every = 2 * self._rescale_every
        weights = here.estimate.weights
        answers = self._ask(Message({"task": "curvature"}, {"weights": weights}))
        if curvature := Curvature.of_answers(list(answers.values())):
            self._scaling = self._scaling_at(weights, curvature)
        self._best[0] = np.inf
        return self._point(weights, here.answers)

    def _scaling_at(self, weights: np.ndarray, curvature: Curvature) -> Scaling:
        """Classes share one Hessian, until the fit has cost as much as their joint one would."""
        objective = self._problem.objective
        affordable = min(_MOST_JOINT_WEIGHTS, _WEIGHTS_A_PASS * self._problem.journal.iterations)
        if objective.kind != MULTINOMIAL or objective.size > affordable:
            return curvature.scaling(objective, strength=1)
        arrays = {"weights": weights, "centres": curvature.moments.centres(objective.intercept)}
        answers = self._ask(Message({"task": "hessian"}, arrays)).values()
        rows = max(1, sum(answer.fields["rows"] for answer in answers))
        hessian = np.sum([answer.arrays["hessian"] for answer in answers], axis=0)
        return curvature.full_scaling(objective, hessian / rows)

    def _step(self, here: Point, direction: np.ndarray) -> Point | None:
        """None if no step along `direction` lowers the objective."""
        move, length = self._scaling.weights(direction), self._options.step or 1.0
        self._number += 1
        for _ in range(_WHOLE_BATCH_TRIALS if self._is_whole(here) else _PARTIAL_BATCH_TRIALS):
            there = self._evaluate(here.estimate.weights + (move if length == 1 else length * move))
            if not np.isfinite(there.estimate.objective):
                if self._options.step:
                    raise GembError(f"the fit diverged: lower --step (now {length:g}), or drop it")
                length /= 10
                continue
            if not (overlap := self._overlap(here, there)):
                return there if self._options.step else None
            (before, old), (after, new) = overlap
            derivative, rise = float(old @ direction), after - before
            if (
                self._options.step
                or rise <= _SUFFICIENT_DECREASE * length * min(derivative, 0)
                or (rise <= _ROUNDING * before and new @ direction <= -0.8 * derivative)
            ):
                self._history.add(direction if length == 1 else length * direction, new - old)
                return there
            # The bottom of the parabola through the two values and the derivative.
            bottom = -0.5 * derivative * length / (rise - derivative * length)
            length *= min(0.5, max(0.1, bottom))
        self._number -= 1
        return None

    def _overlap(self, here: Point, there: Point) -> list[tuple[float, np.ndarray]]:
        """The objective and scaled gradient at both points, on the rows that they share."""
        shared = [rank for rank in here.answers if rank in there.answers]
        if not shared:
            return []
        values = []
        for point, part in ((here, "ahead"), (there, "back")):
            if self._fraction == 1 and len(shared) == len(point.answers):
                values.append((point.estimate.objective, point.gradient))
                continue
            sums = total_of([point.answers[rank] for rank in shared], part)
            objective, gradient = self._problem.value(point.estimate.weights, sums)
            values.append((objective, self._scaling.gradient(gradient)))
        return values
