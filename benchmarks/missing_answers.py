"""A simulation in one process: L-BFGS when each of 16 shards' answers may be missing."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stages.core.fitting.data.matrix import Matrix
from stages.core.fitting.objective import Objective
from stages.core.runtime.errors import GembError
from stages.core.runtime.message import Message
from stages.core.runtime.threads import open_team
from stages.optimize_qn.journal import Estimate
from stages.optimize_qn.lbfgs import Lbfgs, Point
from stages.optimize_qn.local_rows import LocalRows
from stages.optimize_qn.options import QnOptions
from stages.optimize_qn.preconditioner import Curvature
from stages.optimize_qn.problem import Problem
from stages.optimize_qn.worker import Worker

SHARDS = 16


class NaiveLbfgs(Lbfgs):
    """Takes the difference of two batches' gradients, whatever rows they hold."""

    def _overlap(self, here: Point, there: Point) -> list[tuple[float, np.ndarray]]:
        return [(point.estimate.objective, point.gradient) for point in (here, there)]


@dataclass
class _RandomAnswers:
    """Stands in for the pool of workers, and for the journal."""

    workers: list[Worker]
    missing: float
    rng: np.random.Generator
    live: set[int] = field(default_factory=lambda: set(range(SHARDS)))
    path: list[np.ndarray] = field(default_factory=list)

    @property
    def iterations(self) -> int:
        return len(self.path)

    def record(self, estimate: Estimate) -> None:
        self.path.append(estimate.weights)

    def round(
        self, request: Message, patient: bool = True, _deadline: float | None = None
    ) -> dict[int, Message]:
        draws = self.rng.random(SHARDS)
        there = (draws >= self.missing * (not patient)) | (draws == draws.max())
        return {int(rank): self.workers[rank].answer(request) for rank in np.flatnonzero(there)}


def objectives_along(
    x: Any, y: np.ndarray, solver: type[Lbfgs], options: QnOptions, missing: float
) -> np.ndarray:
    """The true objective at each iteration. A run that overflows ends in infinity."""
    objective = Objective(x.shape[1], 2, 0, 1 / len(y), intercept=True)
    with open_team(1) as team, np.errstate(all="ignore"):
        workers = []
        for rank, rows in enumerate(np.array_split(np.arange(len(y)), SHARDS)):
            own = x[rows]
            arrays = own.indptr.astype(np.int64), own.indices.astype(np.uint32), own.data
            local = LocalRows(objective, Matrix(*arrays, x.shape[1]), y[rows].astype(float), team)
            workers.append(Worker(local, options, rank, SHARDS))
        pool: Any = _RandomAnswers(workers, missing, np.random.default_rng(options.seed))
        cold = np.zeros(objective.size)
        problem = Problem(objective, options, pool, pool, [], cold, np.log(2))
        answers = pool.round(Message({"task": "curvature"}))
        curvature = Curvature.of_answers(list(answers.values()))
        assert curvature
        try:
            solver(problem, curvature.scaling(objective, 0.25)).minimise(cold)
            ending = []
        except GembError:
            ending = [np.inf]
        values = [problem.measure(weights).objective for weights in pool.path] + ending
    return np.pad(values, (0, options.max_iterations - len(values)), "edge")
