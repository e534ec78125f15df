"""What the spectral methods share: the graph's matrix, and tables with a row for each node."""

from abc import abstractmethod

import numpy as np

from stages.families.common.passes.method import Method
from stages.families.common.propagation.matrix import Matrix
from stages.families.spectral.settings import Settings
from stages.families.spectral.sides import Sides


def working_width(nodes: int, sides: Sides | None, dim: int) -> int:
    """A basis has no more vectors than nodes. Any further floats of the model are zeros."""
    return min(dim, sides.sizes[1] if sides else nodes)


class SpectralMethod(Method):
    table_count: int

    def __init__(self, adjacency: Matrix, sides: Sides | None, settings: Settings) -> None:
        self.adjacency, self.sides, self.settings = adjacency, sides, settings
        space = adjacency.space
        self.width = working_width(space.nodes, sides, settings.dim)
        super().__init__(space, [space.new_table(self.width) for _ in range(self.table_count)])

    @abstractmethod
    def result(self, block: slice) -> np.ndarray:
        """The rows of a block of nodes, after the last pass."""

    def vectors(self, block: slice) -> np.ndarray:
        rows, missing = self.result(block), self.settings.dim - self.width
        return np.pad(rows, ((0, 0), (0, missing))) if missing else rows
