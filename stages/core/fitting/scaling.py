"""A change of variables under which the features' units and offsets do not matter."""

from dataclasses import dataclass

import numpy as np

from stages.core.fitting.objective import Objective

# A variance this small beside the mean square is rounding error.
RESOLUTION = 1e-14
_START_STREAM = 7


@dataclass(frozen=True)
class Moments:
    """Weighted means over the rows: of 1, of each feature, and of its square."""

    mass: float
    firsts: np.ndarray
    seconds: np.ndarray

    @classmethod
    def of_sums(cls, mass: float, sums: np.ndarray, rows: int) -> "Moments":
        return cls(mass / rows, sums[0::2] / rows, sums[1::2] / rows)

    def centres(self, intercept: bool) -> np.ndarray:
        """Only an intercept can take up the features' offsets."""
        return self.firsts * (intercept / self.mass)

    def spreads(self, centres: np.ndarray) -> np.ndarray:
        return np.maximum(self.seconds - centres * self.firsts, RESOLUTION * self.seconds)


@dataclass(frozen=True)
class Scaling:
    """First-layer weights are `factors` (a vector or a matrix) times the scaled ones.

    The scaled intercept is the score at `centres`, over `intercept_factor`.
    """

    objective: Objective
    centres: np.ndarray
    factors: np.ndarray
    intercept_factor: float

    def weights(self, scaled: np.ndarray) -> np.ndarray:
        source, table, result = self._prepare(scaled)
        self._apply(self.factors, source[:-1], table[:-1])
        table[-1] = self.intercept_factor * source[-1] - self.centres @ table[:-1]
        return result

    def gradient(self, plain: np.ndarray) -> np.ndarray:
        """The gradient in the scaled weights: the transpose of `weights`."""
        source, table, result = self._prepare(plain)
        np.multiply(self.centres[:, None], -source[-1], out=table[:-1])
        table[:-1] += source[:-1]
        self._apply(self.factors.T, table[:-1], table[:-1])
        table[-1] = self.intercept_factor * source[-1]
        return result

    def _prepare(self, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        result = np.empty(len(vector))
        source = self.objective.tables(vector)[0]
        result[source.size :] = vector[source.size :]
        return source, self.objective.tables(result)[0], result

    @staticmethod
    def _apply(factors: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
        if factors.ndim == 1:
            np.multiply(factors[:, None], rows, out=out)
        else:
            np.matmul(factors, rows, out=out)


def inverse_roots(values: np.ndarray) -> np.ndarray:
    """0 for a feature that never occurs, whose weight then stays as it is."""
    return np.divide(1, np.sqrt(values), out=np.zeros_like(values), where=values > 0)


def start_weights(objective: Objective, scaling: Scaling, level: float, seed: int) -> np.ndarray:
    """Zeros, or for a network small random weights. `scaling` gives features a variance of 1.

    `level` is a regression's mean label.
    """
    weights = np.zeros(objective.size)
    if objective.hidden:
        rng = np.random.default_rng([seed, _START_STREAM])
        for table in objective.tables(weights):
            table[:-1] = rng.normal(size=table[:-1].shape) / np.sqrt(len(table))
        weights = scaling.weights(weights)
    objective.tables(weights)[-1][-1] = level * objective.intercept
    return weights
