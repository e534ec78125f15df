"""Taste and order: two matrices from items to items, each cut down to its leading directions.

Both are found by subspace iteration. A user's score for an item is the sum of the `sources` of
the user's own items, times that item's row of `basis`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from stages.core.runtime.memory import blocks
from stages.families.blend import kernels
from stages.families.blend.log import Block, Log
from stages.families.blend.plan import BlendPlan
from stages.families.common.passes.moments import (
    gram,
    matrix_function,
    noise,
    principal_axes,
    total,
)
from stages.families.common.propagation.workspace import SlabTable, Workspace, aligned_zeros

# A direction of taste with the singular value s counts for s^2 / (s^2 + this).
_RIDGE = 0.05
# What came before an item counts for this share of what follows it.
_BACKWARD = 0.5
# Each band of the spectrum gets its own weights. They end at the width over 2 to these powers.
_BAND_SHIFTS = (6, 4, 2, 1, 0)

Product = Callable[[Block, np.ndarray, np.ndarray], None]


class Signal(ABC):
    name: str
    # Where the fit starts: an item's row is multiplied by its degree to this power.
    exponent: float

    def __init__(self, space: Workspace, plan: BlendPlan, items: int, width: int) -> None:
        self.space, self._lanes, self.width, self._rows = space, plan.lanes, width, slice(0, items)
        self.basis = SlabTable(space, items, width, plan.slab_width)
        self.sources = SlabTable(space, items, width, plan.slab_width)
        ends = sorted({0, *(max(1, width >> shift) for shift in _BAND_SHIFTS)})
        self.bands = [slice(*each) for each in pairwise(ends)]

    def start(self, seed: int) -> None:
        def fill(block: slice) -> None:
            self.basis[block] = noise(seed, block, self.width) / 128

        self.space.run(fill, self._rows)

    @abstractmethod
    def multiply(self, log: Log, shift: float) -> None:
        """Multiply the basis by a symmetric matrix less `shift`, which speeds the iteration."""

    @abstractmethod
    def project(self, log: Log) -> np.ndarray:
        """Turn an orthonormal basis to its singular vectors, and fill `sources`.

        Returns the squared singular values.
        """

    def orthonormalise(self) -> float:
        """Returns the least singular value that the basis had."""
        square = total(self.space.map(lambda block: gram(self.basis[block]), self._rows))
        inverse_root = matrix_function(square, lambda values: values**-0.5)

        def transform(block: slice) -> None:
            self.basis[block] = self.basis[block] @ inverse_root

        self.space.run(transform, self._rows)
        return float(np.sqrt(np.linalg.eigvalsh(square)[0].clip(0)))

    def each_slab(self, task: Callable[[int], None]) -> None:
        for low, high in blocks(0, len(self.basis.slabs), self._lanes):
            self.space.team.run(lambda index, low=low: task(low + index), high - low)  # type: ignore[misc]

    def _apply(
        self, log: Log, product: Product, source: SlabTable, target: SlabTable, shift: float = 0
    ) -> None:
        """`product`'s matrix stands between the roots of the degrees' inverses."""
        scale = log.degrees[:, None] ** -0.5

        def one_slab(index: int) -> None:
            table = source.slab(index)
            out = aligned_zeros(*table.shape)
            # In place, since a lane has room for two slabs.
            table *= scale
            for block in log.blocks:
                product(block, table, out)
            table /= scale
            out *= scale
            for low, high in blocks(0, len(out), self.space.plan.block_rows):
                target.slabs[index][low:high] = out[low:high] - np.float32(shift) * table[low:high]

        self.each_slab(one_slab)

    def _axes(self, square: Callable[[slice], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        matrix = total(self.space.map(square, self._rows))
        axes = principal_axes(matrix)
        return np.einsum("ij,ij->j", axes, matrix @ axes).clip(0).astype(np.float32), axes


class Taste(Signal):
    """N'N, where N is the users' matrix between the roots of the degrees' inverses."""

    name, exponent = "taste", 0.4

    def multiply(self, log: Log, shift: float) -> None:
        self._apply(log, self._product(log), self.basis, self.basis, shift)

    def project(self, log: Log) -> np.ndarray:
        self._apply(log, self._product(log), self.basis, self.sources)
        squares, axes = self._axes(lambda block: self.basis[block].T @ self.sources[block])
        gains = squares / (squares + _RIDGE)

        def turn(block: slice) -> None:
            self.basis[block] = rows = self.basis[block] @ axes
            self.sources[block] = rows * gains * log.degrees[block, None] ** -0.5

        self.space.run(turn, self._rows)
        return squares

    def _product(self, log: Log) -> Product:
        def product(block: Block, table: np.ndarray, out: np.ndarray) -> None:
            columns = block.starts, block.items, block.taste, block.shrink
            kernels.add_taste(*map(log.scratch.get, columns), table, out)

        return product


class Order(Signal):
    """What follows an item in the users' histories, and for less what comes before it."""

    name, exponent = "order", 0.0

    def multiply(self, log: Log, shift: float) -> None:
        self._apply(log, self._product(log, 1.0, _BACKWARD), self.basis, self.sources)
        self._apply(log, self._product(log, _BACKWARD, 1.0), self.sources, self.basis)

    def project(self, log: Log) -> np.ndarray:
        self._apply(log, self._product(log, 1.0, _BACKWARD), self.basis, self.sources)
        squares, axes = self._axes(lambda block: gram(self.sources[block]))

        def turn(block: slice) -> None:
            self.basis[block] = self.basis[block] @ axes
            self.sources[block] = self.sources[block] @ axes * log.degrees[block, None] ** -0.2

        self.space.run(turn, self._rows)
        return squares

    def _product(self, log: Log, forward: float, backward: float) -> Product:
        def product(block: Block, table: np.ndarray, out: np.ndarray) -> None:
            columns = block.starts, block.items, block.order
            kernels.add_order(*map(log.scratch.get, columns), forward, backward, table, out)

        return product
