"""A spectral method is a list of passes over tables, so that a run can stop between any two."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from stages.families.common.propagation.matrix import Matrix
from stages.families.spectral.settings import Settings
from stages.families.spectral.sides import Sides

Pass = Callable[[], None]


def working_width(nodes: int, sides: Sides | None, dim: int) -> int:
    """A basis has no more vectors than nodes. Any further floats of the model are zeros."""
    return min(dim, sides.sizes[1] if sides else nodes)


class Method(ABC):
    """`tables`, and the small arrays in `sums`, are all that one pass leaves to the next."""

    table_count: int

    def __init__(self, adjacency: Matrix, sides: Sides | None, settings: Settings) -> None:
        self.adjacency, self.sides, self.settings = adjacency, sides, settings
        self.space = adjacency.space
        self.width = working_width(self.space.nodes, sides, settings.dim)
        self.tables = [self.space.new_table(self.width) for _ in range(self.table_count)]
        self.sums: dict[str, np.ndarray] = {}

    @abstractmethod
    def passes(self) -> list[Pass]:
        """The passes, which are to be called in order, each once."""

    @abstractmethod
    def result(self, block: slice) -> np.ndarray:
        """The rows of a block of nodes, after the last pass."""

    def kept_arrays(self, rotation: np.ndarray | None) -> dict[str, np.ndarray]:
        """What `gemb embed` needs besides the vectors, which are multiplied by `rotation`."""
        return {}

    def vectors(self, block: slice) -> np.ndarray:
        rows, missing = self.result(block), self.settings.dim - self.width
        return np.pad(rows, ((0, 0), (0, missing))) if missing else rows
