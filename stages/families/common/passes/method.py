"""A method is a list of passes over tables, so that a run can stop between any two."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from stages.core.runtime.job import Summary
from stages.families.common.propagation.workspace import Table, Workspace

Pass = Callable[[], None]


class Method(ABC):
    """`tables`, and the small arrays in `sums`, are all that one pass leaves to the next."""

    # So many of the last floats mean the same in every model, so `--init` does not rotate them.
    fixed_floats = 0

    def __init__(self, space: Workspace, tables: Sequence[Table]) -> None:
        self.space, self.tables = space, tables
        self.sums: dict[str, np.ndarray] = {}

    @abstractmethod
    def passes(self) -> list[Pass]:
        """The passes, which are to be called in order, each once."""

    def finish(self) -> Summary:
        """After the last pass, make ready for `vectors`. Returns what the result should tell."""
        return {}

    @abstractmethod
    def vectors(self, block: slice) -> np.ndarray:
        """The rows of a block of nodes."""

    def kept_tables(self, rotation: np.ndarray | None) -> dict[str, Table]:
        """What `gemb embed` needs besides the vectors, which are multiplied by `rotation`."""
        return {}
