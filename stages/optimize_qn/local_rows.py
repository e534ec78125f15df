"""One rank's rows, and the sums over them that rank 0 asks for."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from stages.core.fitting import kernels
from stages.core.fitting.objective import Objective, Targets, in_blocks
from stages.core.runtime.feature_rows import Matrix
from stages.core.runtime.threads import Team

Result = TypeVar("Result")
# A share of a pass must take this many operations to repay waking a thread.
_THREAD_WORK = 1 << 19
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class Sums(NamedTuple):
    rows: int
    loss: float
    gradient: np.ndarray


def total(parts: list[Sums]) -> Sums:
    gradient = parts[0].gradient if len(parts) == 1 else parts[0].gradient + parts[1].gradient
    for part in parts[2:]:
        gradient += part.gradient
    return Sums(sum(part.rows for part in parts), sum(part.loss for part in parts), gradient)


def _sample(weights: np.ndarray, most: float) -> tuple[np.ndarray, np.ndarray]:
    """Up to about `most` rows, and new weights with which they stand for all."""
    threshold = weights.sum() / max(1, min(most, len(weights)))
    # Multiples of the golden ratio spread evenly, and follow no period of the rows.
    draws = np.arange(len(weights)) * _GOLDEN_RATIO
    draws -= np.floor(draws)
    return np.flatnonzero(draws * threshold < weights), np.maximum(weights, threshold)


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

    def class_counts(self) -> np.ndarray:
        """How many rows have each class."""
        if not self.objective.classes:
            return np.zeros(0)
        classes = self._targets.columns if isinstance(self._targets, Matrix) else self._targets
        return np.bincount(classes.astype(np.intp), minlength=self.objective.classes)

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
        """The weighted Gram matrix, from a sample in which rows come as often as they weigh.

        Its last row and column are those of a feature that is always 1.
        """
        matrix, width = self._matrix, self.objective.features
        # A product of dense blocks does about 20 times as much in a second as a sparse loop.
        row_work = max(1.0, self._values_a_row**2 / (20 if matrix.is_dense else 1))
        sample, weights = _sample(curvatures, max(20 * width, most_work / row_work))

        def of_part(part: np.ndarray) -> np.ndarray:
            gram = np.zeros((width + 1, width + 1))
            if not matrix.is_dense:
                kernels.add_products(matrix.arrays, part, weights[part], gram)
                return gram + gram.T
            for block in in_blocks(part, width // 8 + 1):
                rows = matrix.dense_rows(block) * np.sqrt(weights[block, None])
                gram[:-1, :-1] += rows.T @ rows
            sums = np.zeros(2 * width)
            kernels.add_moments(matrix.arrays, part, weights[part], sums)
            gram[-1] = gram[:, -1] = np.append(sums[0::2], weights[part].sum())
            return gram

        first, *others = self._in_parallel(of_part, sample)
        return sum(others, first)

    def hessian(self, weights: np.ndarray, centres: np.ndarray, most_rows: float) -> np.ndarray:
        """The summed multinomial loss's, for features less their centres, from a sample."""
        objective, curvatures = self.objective, self.curvatures(weights)
        sample, standing_for = _sample(curvatures, most_rows)
        table, classes = objective.tables(weights)[0], objective.classes

        def of_part(part: np.ndarray) -> np.ndarray:
            hessian = np.zeros((objective.size, objective.size))
            for block in in_blocks(part, objective.size // 8 + 1):
                rows = self._matrix.dense_rows(block)
                probabilities = np.exp(objective.log_probabilities(rows @ table[:-1] + table[-1]))
                rows = np.column_stack([rows - centres, np.ones(len(rows))])
                rows *= np.sqrt(standing_for[block] / curvatures[block])[:, None]
                by_class = rows[:, :, None] * probabilities[:, None, :]
                flat = by_class.reshape(len(rows), -1)
                hessian -= flat.T @ flat
                own = rows.T @ flat
                for each in range(classes):
                    hessian[each::classes, each::classes] += own[:, each::classes]
            return hessian

        first, *others = self._in_parallel(of_part, sample)
        return sum(others, first)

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
