"""The few numbers that blend the signals, and the vectors that they give."""

from typing import NamedTuple

import numpy as np

from stages.families.blend.log import Log
from stages.families.blend.signals import Signal

# An item of this degree is left as it is by any exponent.
_USUAL_DEGREE = 30


class Weights(NamedTuple):
    """`bands` is by gate, reading and band, `exponents` by signal, `trend` by gate and column."""

    bands: np.ndarray
    exponents: np.ndarray
    trend: np.ndarray

    def flat(self) -> np.ndarray:
        return np.concatenate([each.ravel() for each in self])

    def like(self, flat: np.ndarray) -> "Weights":
        parts = np.split(flat.astype(np.float32), np.cumsum([each.size for each in self])[:-1])
        return Weights(*(part.reshape(own.shape) for part, own in zip(parts, self, strict=True)))

    def by_float(self, signals: list[Signal]) -> np.ndarray:
        """`bands`, with each band's weight repeated for each of its floats."""
        widths = [band.stop - band.start for signal in signals for band in signal.bands]
        return self.bands.repeat(widths, axis=2)

    def item_rows(self, signals: list[Signal], log: Log, block: slice) -> np.ndarray:
        """The signals' floats, and then the bias floats."""
        logs = log_degrees(log, block)[:, None]
        pairs = zip(signals, self.exponents, strict=True)
        rows = [signal.basis[block] * np.exp(exponent * logs) for signal, exponent in pairs]
        return np.hstack([*rows, log.trend[block] @ self.trend.T])


def log_degrees(log: Log, items: np.ndarray | slice) -> np.ndarray:
    return np.log(log.degrees[items] / _USUAL_DEGREE)


def user_rows(sums: np.ndarray, gates: np.ndarray, by_float: np.ndarray) -> np.ndarray:
    """The signals' floats, from the `sums` by user, reading and float."""
    level, slope = (np.einsum("urk,rk->uk", sums, each) for each in by_float)
    return level + gates[:, 1:2] * slope
