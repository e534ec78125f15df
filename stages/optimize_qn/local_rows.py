"""One rank's rows, and the sums over them that rank 0 asks for."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from stages.core.fitting import kernels
from stages.core.fitting.data.matrix import Matrix
from stages.core.fitting.objective import Objective, Targets, in_blocks
from stages.core.runtime.threads import Team

Result = TypeVar("Result")
# A share of a pass must take this many operations to repay waking a thread.
_THREAD_WORK = 1 << 19


class Sums(NamedTuple):
    rows: int
    loss: float
    gradient: np.ndarray


def total(parts: list[Sums]) -> Sums:
    gradient = parts[0].gradient if len(parts) == 1 else parts[0].gradient + parts[1].gradient
    for part in parts[2:]:
        gradient += part.gradient
    return Sums(sum(part.rows for part in parts), sum(part.loss for part in parts), gradient)


class LocalRows:
    def __init__(self, objective: Objective, matrix: Matrix, targets: Targets, team: Team):
        self.objective, self._matrix, self._targets = objective, matrix, targets
        self._team = team
        self.rows = np.arange(len(matrix))
        self._values_a_row = len(matrix.values) / max(1, len(matrix))

    def sums(self, weights: np.ndarray, rows: np.ndarray) -> Sums:
        def of_part(part: np.ndarray) -> Sums:
            gradient = np.zeros(len(weights))
            loss = self.objective.add_sums(self._matrix, self._targets, part, weights, gradient)
            return Sums(len(part), loss, gradient)

        return total(self._in_parallel(of_part, rows))

    def curvatures(self, weights: np.ndarray) -> np.ndarray:
        def of_part(part: np.ndarray) -> np.ndarray:
            blocks = self.objective.scores(self._matrix, part, weights)
            return np.concatenate([np.zeros(0), *map(self.objective.curvatures, blocks)])

        return np.concatenate(self._in_parallel(of_part, self.rows))

    def moments(self, curvatures: np.ndarray) -> np.ndarray:
        def of_part(part: np.ndarray) -> np.ndarray:
            sums = np.zeros(2 * self.objective.features)
            kernels.add_moments(self._matrix.arrays, part, curvatures[part], sums)
            return sums

        first, *others = self._in_parallel(of_part, self.rows)
        return sum(others, first)

    def products(self, curvatures: np.ndarray, most_work: float = np.inf) -> np.ndarray:
        """The weighted Gram matrix, estimated from every n-th row if all would take too long.

        Its last row and column are those of a feature that is always 1.
        """
        matrix, width = self._matrix, self.objective.features

        def of_part(part: np.ndarray) -> np.ndarray:
            gram = np.zeros((width + 1, width + 1))
            if matrix.is_dense:
                for block in in_blocks(part, width // 8 + 1):
                    rows = matrix.dense_rows(block) * np.sqrt(curvatures[block, None])
                    gram[:-1, :-1] += rows.T @ rows
            else:
                kernels.add_products(matrix.arrays, part, curvatures[part], gram)
            sums = np.zeros(2 * width)
            kernels.add_moments(matrix.arrays, part, curvatures[part], sums)
            gram[-1] = gram[:, -1] = np.append(sums[0::2], curvatures[part].sum())
            return gram

        # A product of dense blocks does about 20 times as much in a second as a sparse loop.
        work = len(matrix) * self._values_a_row**2 / (20 if matrix.is_dense else 1)
        stride = max(1, min(int(work / most_work), len(matrix) // (20 * width))) | 1
        sample = np.ascontiguousarray(self.rows[::stride])
        grams = self._in_parallel(of_part, sample)
        return sum(grams[1:], grams[0]) * (len(matrix) / max(1, len(sample)))

    def _in_parallel(self, task: Callable[[np.ndarray], Result], rows: np.ndarray) -> list[Result]:
        work = len(rows) * (self._values_a_row + 20) * self.objective.shapes[0][1]
        # Each thread fills a gradient of its own, which must then be added.
        worthwhile = int(work // max(_THREAD_WORK, 2 * self.objective.size))
        parts = np.array_split(rows, max(1, min(self._team.size, worthwhile)))
        results: dict[int, Result] = {}

        def run(index: int) -> None:
            # An overflow makes the loss infinite, and the solver then takes a shorter step.
            with np.errstate(all="ignore"):
                results[index] = task(parts[index])

        self._team.run(run, len(parts))
        return [results[index] for index in range(len(parts))]
