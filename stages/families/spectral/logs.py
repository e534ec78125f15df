"""Vectors for users and items, whose products are a low-rank estimate of the log."""

from functools import cached_property, partial

import numpy as np

from stages.families.common.passes.method import Pass
from stages.families.common.passes.moments import matrix_function
from stages.families.common.propagation.matrix import power
from stages.families.common.propagation.workspace import Table
from stages.families.spectral.method import SpectralMethod
from stages.families.spectral.settings import POPULARITY, RIDGE
from stages.families.spectral.subspace import Rows, Subspace


class LogMethod(SpectralMethod):
    """With N = U s V' from users to items, a user's row of U and an item's of V share out s."""

    table_count = 1

    @cached_property
    def subspace(self) -> Subspace:
        assert self.sides
        users, items = (Rows(self.tables[0], ranges) for ranges in self.sides)
        return Subspace(self, basis=items, image=users)

    def passes(self) -> list[Pass]:
        return [*self.subspace.passes(), self._weigh]

    def result(self, block: slice) -> np.ndarray:
        return self.tables[0][block]

    def kept_tables(self, rotation: np.ndarray | None) -> dict[str, Table]:
        """The matrix whose eigenvalues are the squared singular values, in the model's axes."""
        spectrum = np.pad(self.sums["gram"], (0, self.settings.dim - self.width))
        spectrum = spectrum if rotation is None else rotation.T @ spectrum @ rotation
        return {"spectrum": spectrum.astype(np.float32)}

    def _weigh(self) -> None:
        def weights(squares: np.ndarray, exponent: float) -> np.ndarray:
            return np.sqrt(squares / (squares + RIDGE)) * squares**exponent

        # The users' rows hold all of s so far, and hand its root to the items.
        for side, exponent in ((self.subspace.image, -0.25), (self.subspace.basis, 0.25)):
            matrix = matrix_function(self.sums["gram"], partial(weights, exponent=exponent))
            for nodes in side.ranges:
                self.space.run(partial(self._finish_rows, matrix), nodes)

    def _finish_rows(self, matrix: np.ndarray, block: slice) -> None:
        table = self.tables[0]
        table[block] = (
            table[block] @ matrix * power(self.subspace.scale(block), -1 - 2 * POPULARITY)
        )
