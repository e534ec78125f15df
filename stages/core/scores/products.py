"""The products of queries with a block of candidates, and a bound on their rounding."""

from dataclasses import dataclass

import numpy as np

from stages.core.runtime.jit import lean_kernel
from stages.core.runtime.matrices.lookahead import Lookahead
from stages.core.runtime.matrices.products import cpu_gains_from_bf16, multiply, new_panels, pack
from stages.core.scores.function import squared_lengths


@lean_kernel
def _pack_candidates(candidates: np.ndarray, scratch: np.ndarray, panels: np.ndarray) -> None:
    pack(candidates, True, True, scratch, panels)


@lean_kernel
def _multiply(
    queries: np.ndarray,
    panels: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
    lookahead: Lookahead,
) -> None:
    multiply(queries, False, panels, True, scratch, False, out, lookahead)


@dataclass(frozen=True)
class Products:
    """A score is a product plus the candidate's offset.

    A `coarse` product only rules candidates out, so bf16 serves where the CPU is quicker with it.
    """

    candidates: np.ndarray
    distance: bool
    offsets: np.ndarray
    lengths: np.ndarray
    panels: np.ndarray | None

    @classmethod
    def of(cls, candidates: np.ndarray, distance: bool, coarse: bool) -> "Products":
        squares, panels = squared_lengths(candidates), None
        if coarse and cpu_gains_from_bf16():
            panels = new_panels(candidates.shape[1], len(candidates), bf16=True)
            _pack_candidates(candidates, np.empty(candidates.size, np.float32), panels)
        offsets = squares * np.float32(-0.5 if distance else 0)
        return cls(candidates, distance, offsets, np.sqrt(squares), panels)

    @property
    def rounding(self) -> float:
        """The largest error, as a share of the product of the two vectors' lengths."""
        in_sums = (self.candidates.shape[1] + 16) * 2.0**-24
        return in_sums if self.panels is None else 1.01 * (in_sums + 2.0**-7)

    def with_queries(self, queries: np.ndarray) -> np.ndarray:
        if self.panels is None:
            return queries @ self.candidates.T
        out = np.empty((len(queries), len(self.candidates)), np.float32)
        scratch = np.empty(queries.size, np.float32)
        _multiply(queries, self.panels, scratch, out, Lookahead.new(0, 0))
        return out
