"""L-BFGS's curvature pairs, and its two loops in vector-free form (Chen, Wang and Zhou, 2014)."""

import numpy as np

from stages.core.runtime.jit import kernel

# A pair whose curvature is below this is skipped: the cautious update.
_LEAST_CURVATURE = 1e-10
_CHUNK = 2048


def pairs_for(size: int) -> int:
    """More pairs save iterations, and cost little while the weights are few."""
    return 10 if size > 100_000 else 30


@kernel
def _dots(basis: np.ndarray, step: int, out: np.ndarray) -> None:
    """Rows 0, `step` and `step + 1` against every row, in one read of the basis."""
    for start in range(0, basis.shape[1], _CHUNK):
        stop = start + _CHUNK
        g, s, y = basis[0, start:stop], basis[step, start:stop], basis[step + 1, start:stop]
        for row in range(len(basis)):
            other = basis[row, start:stop]
            with_g = with_s = with_y = np.float32(0)
            for k in range(len(other)):
                with_g += other[k] * g[k]
                with_s += other[k] * s[k]
                with_y += other[k] * y[k]
            out[0, row] += with_g
            out[1, row] += with_s
            out[2, row] += with_y


class History:
    """The basis holds the gradient, and then each pair's step and change of gradient.

    It is float32, with rows brought to a length near 1: a direction need not be exact.
    """

    def __init__(self, size: int) -> None:
        self._capacity = pairs_for(size)
        self._basis = np.zeros((1 + 2 * self._capacity, size), np.float32)
        self._products = np.zeros((len(self._basis),) * 2)
        self._steps: list[int] = []

    def __len__(self) -> int:
        return len(self._steps)

    def clear(self) -> None:
        self._steps = []

    def add(self, step: np.ndarray, change: np.ndarray) -> None:
        """Call `direction` before the next pair is added."""
        squared = float(step @ step)
        if not _LEAST_CURVATURE * squared < step @ change < np.inf:
            return
        row = self._steps.pop(0) if len(self) == self._capacity else 1 + 2 * len(self)
        self._steps.append(row)
        # BFGS does not change if both vectors of a pair are scaled alike.
        for place, vector in enumerate((step, change), row):
            np.multiply(vector, squared**-0.5, out=self._basis[place], casting="same_kind")

    def direction(self, gradient: np.ndarray) -> np.ndarray:
        """Minus the gradient times the inverse Hessian's estimate."""
        length = float(np.linalg.norm(gradient))
        if not self._steps or not length:
            return -gradient
        basis, newest = self._basis[: 1 + 2 * len(self)], self._steps[-1]
        np.multiply(gradient, 1 / length, out=basis[0], casting="same_kind")
        fresh, products = np.zeros((3, len(basis))), self._products[: len(basis), : len(basis)]
        _dots(basis, newest, fresh)
        products[[0, newest, newest + 1]], products[:, [0, newest, newest + 1]] = fresh, fresh.T

        mix, alphas = np.zeros(len(basis)), []
        mix[0] = -1
        for s in reversed(self._steps):
            alphas.append(products[s] @ mix / products[s, s + 1])
            mix[s + 1] -= alphas[-1]
        mix *= products[newest, newest + 1] / products[newest + 1, newest + 1]
        for s in self._steps:
            mix[s] += alphas.pop() - products[s + 1] @ mix / products[s, s + 1]
        return np.multiply(mix.astype(np.float32) @ basis, length, dtype=np.float64)
