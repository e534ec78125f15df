"""The leading singular vectors of N = S A S, where S = (D + regularisation)^-1/2.

This is subspace iteration from a random start. Each round multiplies the basis by a Chebyshev
polynomial of N, and makes it orthonormal again. Tables hold S times their vectors, so that a
product needs no scale but that of its own rows.
"""

from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from stages.families.common.passes.method import Pass
from stages.families.common.passes.moments import gram, matrix_function, noise, total
from stages.families.common.propagation.matrix import Finish
from stages.families.common.propagation.workspace import Table
from stages.families.spectral.method import SpectralMethod

# One step makes a basis orthonormal to about 1% if its Gram matrix is no worse than this.
_WELL_CONDITIONED = 1e6
_MAX_ORTHONORMAL_STEPS = 3


class Rows(NamedTuple):
    table: Table
    ranges: list[slice]


class Subspace:
    """After the passes, `basis` is orthonormal and `image` is N times it.

    The sum "gram" is then the image's Gram matrix. Its eigenvalues are the squared singular
    values, and its eigenvectors turn the basis into the singular vectors.
    """

    def __init__(self, method: SpectralMethod, basis: Rows, image: Rows) -> None:
        self._adjacency, self._settings, self._sums = method.adjacency, method.settings, method.sums
        self.basis, self.image = basis, image

    def scale(self, block: slice) -> np.ndarray:
        """S, as a column."""
        return (self._adjacency.degrees[block] + self._settings.regularisation) ** -0.5

    def passes(self) -> list[Pass]:
        passes: list[Pass] = [self._start]
        for number, degree in enumerate(self._settings.rounds):
            source, target = self.basis, self.image
            for step in range(1, degree + 1):
                passes.append(partial(self._multiply, source, target, number, step))
                source, target = target, source
            passes.append(partial(self._orthonormalise, source))
        return [*passes, self._project]

    def _start(self) -> None:
        width = self.basis.table.shape[1]

        def fill(block: slice) -> None:
            start = noise(self._settings.seed, block, width)
            linked = self._adjacency.degrees[block] > 0
            self.basis.table[block] = start * (self.scale(block) * linked)

        for nodes in self.basis.ranges:
            self._adjacency.space.run(fill, nodes)

    def _multiply(self, source: Rows, target: Rows, number: int, step: int) -> None:
        """One step of x' = N x - damping * (the x before), which `target` still holds.

        These are the monic Chebyshev polynomials on [-b, b], where b is the least singular value
        in the basis so far: they keep down all below it. The first round has no b, and takes 0.
        """
        damping = 0.0
        if number and step > 1:
            damping = float(self._sums["least-square"][0]) / (2 if step == 2 else 4)
        is_measured = bool(number) and step == 1
        is_last = step == self._settings.rounds[number]

        def finish(block: slice, rows: np.ndarray) -> np.ndarray:
            scale = self.scale(block)
            rows *= scale
            if damping:
                rows -= target.table[block] * (damping / scale)
            square = gram(rows) if is_measured or is_last else np.zeros(1)
            rows *= scale
            target.table[block] = rows
            return square

        square = self._sum_of_products(source, target, finish)
        if is_measured:
            self._sums["least-square"] = np.linalg.eigvalsh(square)[:1].clip(0)
        if is_last:
            self._sums["gram"] = square

    def _project(self) -> None:
        def finish(block: slice, rows: np.ndarray) -> np.ndarray:
            scale = self.scale(block)
            rows *= scale
            self.image.table[block] = rows * scale
            return gram(rows)

        self._sums["gram"] = self._sum_of_products(self.basis, self.image, finish)

    def _sum_of_products(self, source: Rows, target: Rows, finish: Finish) -> np.ndarray:
        products = (self._adjacency.multiply(source.table, each, finish) for each in target.ranges)
        return total(chain.from_iterable(products))

    def _orthonormalise(self, source: Rows) -> None:
        square = self._sums["gram"]
        for _ in range(_MAX_ORTHONORMAL_STEPS):
            values = np.linalg.eigvalsh(square)
            is_enough = values[-1] <= _WELL_CONDITIONED * values[0]
            inverse_root = matrix_function(square, lambda values: values**-0.5)
            transform = partial(self._transform, source, inverse_root, not is_enough)
            squares = (self._adjacency.space.map(transform, each) for each in source.ranges)
            square = total(chain.from_iterable(squares))
            if is_enough:
                return
            source = self.basis

    def _transform(
        self, source: Rows, matrix: np.ndarray, is_measured: bool, block: slice
    ) -> np.ndarray:
        self.basis.table[block] = rows = source.table[block] @ matrix
        return gram(rows / self.scale(block)) if is_measured else np.zeros(1)
