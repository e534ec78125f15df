"""What a solver is given, and when it is done."""

from dataclasses import dataclass

import numpy as np

from stages.core.fitting.objective import Objective
from stages.core.runtime.message import Message
from stages.optimize_qn.journal import Estimate, Journal
from stages.optimize_qn.local_rows import Sums, total
from stages.optimize_qn.options import QnOptions
from stages.optimize_qn.pool import WorkerPool
from stages.optimize_qn.worker import unpack_sums

# An objective this far below its start counts as 0, where a relative error means nothing.
_NEGLIGIBLE = 1e-12


def sums_request(weights: np.ndarray, number: int = 0, fraction: float = 1.0) -> Message:
    return Message({"task": "sums", "number": number, "fraction": fraction}, {"weights": weights})


def total_of(answers: list[Message], part: str = "batch") -> Sums:
    return total([unpack_sums(answer, part) for answer in answers])


@dataclass(frozen=True)
class Problem:
    """`cold` is where a new fit starts, and `scale` its loss."""

    objective: Objective
    options: QnOptions
    pool: WorkerPool
    journal: Journal
    rows_by_rank: list[int]
    cold: np.ndarray
    scale: float

    @property
    def out_of_iterations(self) -> bool:
        return self.journal.iterations >= self.options.max_iterations

    def allowed_decrement(self, objective: float) -> float:
        """The fit has converged when g'Hg, twice what a Newton step would gain, is below this."""
        return self.options.tolerance**2 * max(objective, _NEGLIGIBLE * self.scale)

    def value(self, weights: np.ndarray, sums: Sums) -> tuple[float, np.ndarray]:
        return self.objective.penalised(weights, sums.loss, sums.gradient, max(1, sums.rows))

    def measure(self, weights: np.ndarray) -> Estimate:
        """The objective and its gradient on every shard that is left."""
        answers = self.pool.round(sums_request(weights))
        objective, gradient = self.value(weights, total_of(list(answers.values())))
        return Estimate(weights, objective, float(np.linalg.norm(gradient)), list(answers))

    def better_start(self, weights: np.ndarray) -> np.ndarray:
        """Weights that were fitted without some shards can be far worse on all than none are."""
        if weights is self.cold:
            return weights
        return min(self.cold, weights, key=lambda start: self.measure(start).objective)
