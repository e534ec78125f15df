"""How several readers divide one input."""

from typing import NamedTuple

import numpy as np


class Share(NamedTuple):
    """The part of a file that one of several readers takes."""

    reader: int
    readers: int

    def span(self, total: int) -> tuple[int, int]:
        return total * self.reader // self.readers, total * (self.reader + 1) // self.readers

    def round_robin(self, earlier: int, rows: int) -> np.ndarray:
        """This reader's rows among the next `rows`, when each reader takes every n-th."""
        return np.arange((self.reader - earlier) % self.readers, rows, self.readers)


WHOLE = Share(0, 1)
