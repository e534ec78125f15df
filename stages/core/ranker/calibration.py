"""From a candidate's share of a query's answers to the probability that it is one of them."""

from typing import NamedTuple

import numpy as np

# The log-odds are linear between these values of a log share plus its query's shift.
KNOTS = np.array([-60, -9, -7, -5.5, -4.5, -3.5, -2.5, -1.75, -1.1, -0.6, -0.25, 0, 0.5, 1.5, 8])


class Calibration(NamedTuple):
    """A query with more answers gives each share more. `weights` make that shift of its `sizes`."""

    weights: np.ndarray
    log_odds: np.ndarray

    def probabilities(self, log_shares: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        shifts = (sizes * self.weights).sum(axis=-1)
        return 1 / (1 + np.exp(-np.interp(log_shares + shifts, KNOTS, self.log_odds).clip(-600)))
