"""A spectral method is a list of passes over tables, so that a run can stop between any two."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from stages.core.graph.layout import Layout
from stages.train_embeddings.propagation.adjacency import Adjacency
from stages.train_embeddings.spectral.settings import Settings

Pass = Callable[[], None]


def working_width(layout: Layout, dim: int) -> int:
    """A basis has no more vectors than nodes. Any further floats of the model are zeros."""
    return min(dim, layout.sizes[-1])


class Method(ABC):
    """`tables`, and the small arrays in `sums`, are all that one pass leaves to the next."""

    table_count: int

    def __init__(self, adjacency: Adjacency, layout: Layout, settings: Settings) -> None:
        self.adjacency, self.layout, self.settings = adjacency, layout, settings
        self.space, self.width = adjacency.space, working_width(layout, settings.dim)
        self.tables = [self.space.new_table(self.width) for _ in range(self.table_count)]
        self.sums: dict[str, np.ndarray] = {}

    @abstractmethod
    def passes(self) -> list[Pass]:
        """To be called in order, each once."""

    @abstractmethod
    def result(self, block: slice) -> np.ndarray:
        """The rows of a block of nodes, after the last pass."""

    def vectors(self, block: slice) -> np.ndarray:
        rows, missing = self.result(block), self.settings.dim - self.width
        return np.pad(rows, ((0, 0), (0, missing))) if missing else rows
