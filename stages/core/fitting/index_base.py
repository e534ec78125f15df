"""Whether a LIBSVM file numbers its features as the fitted one did, which the format leaves open.

A file that counts from the other base uses each index as often as the fitted one used the next.
"""

from dataclasses import dataclass, field

import numpy as np

from stages.core.fitting.fit import Fit
from stages.core.fitting.fitted import COUNTED_INDICES, count_indices
from stages.core.runtime.errors import InputError
from stages.core.runtime.feature_rows import Matrix
from stages.core.runtime.job import Progress

# A base is likelier if it leaves this many times less of a difference, over this many rows.
_CLEARLY, _FEWEST_ROWS = 4, 20


@dataclass
class IndexCheck:
    """Watches the rows of `source` as they are scored. `given` is `--index-base`."""

    fit: Fit
    source: str
    given: int | None
    _rows: int = 0
    _width: int = 0
    _counts: np.ndarray = field(default_factory=lambda: np.zeros(COUNTED_INDICES, np.int64))

    @property
    def base(self) -> int:
        return self.fit.schema.first_index if self.given is None else self.given

    def add(self, features: Matrix) -> None:
        self._rows, self._width = self._rows + len(features), max(self._width, features.width)
        self._counts += count_indices(features)
        if self.base == 1 and self._counts[0]:
            raise InputError(
                f"{self.source} has the index 0, so it does not count from 1: give --index-base 0"
                + (", also to the fit if its data counts from 0" if self.given is None else "")
            )

    def finish(self, progress: Progress) -> None:
        if not self._rows:
            return
        own, other = self._difference(self.base), self._difference(1 - self.base)
        is_shifted = self._rows >= _FEWEST_ROWS and _CLEARLY * other < own
        if self.given is None and self.base == 0 and not self._counts[0]:
            doubt = (
                f"{self.source} has no index 0, and the data of {self.fit.artifact.path} counted "
                "from 0: give --index-base 1 if it counts from 1, or else --index-base 0"
            )
            is_one_wider = self._width == self.fit.schema.features + 1
            if is_shifted or (is_one_wider and not _CLEARLY * own < other):
                raise InputError(doubt)
            if not own < other:
                progress.warn(doubt)
        elif is_shifted or (self._rows >= _FEWEST_ROWS and _CLEARLY * self._beyond() < own):
            progress.warn(
                f"the indices of {self.source} seem to be one off those of "
                f"{self.fit.artifact.path}: give both commands the --index-base of their data"
            )

    def _beyond(self) -> float:
        """The fit may have taken the wrong base, if its data never used the first feature."""
        return self._difference(2) if self.base == 1 else np.inf

    def _difference(self, base: int) -> float:
        """Between the shares of rows that have each feature. NaN if the fit did not keep them."""
        if not self.fit.fitted:
            return np.nan
        first, compared = self.fit.schema.first_index, COUNTED_INDICES - 2
        theirs = self.fit.fitted.index_counts[first:][:compared] / self.fit.artifact.summary["rows"]
        return float(np.square(self._counts[base:][:compared] / self._rows - theirs).sum())
