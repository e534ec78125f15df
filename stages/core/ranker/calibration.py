"""From a candidate's share of a query's answers to the probability that it is one of them."""

from typing import NamedTuple

import numpy as np

# A probability's log-odds are linear between these values of a share's, plus its query's shift.
KNOTS = np.array([-60, -9, -7, -5.5, -4.5, -3.5, -2.5, -1.75, -1, -0.25, 0.5, 1.25, 2, 3.5, 12])


def log_odds_of(log_shares: np.ndarray) -> np.ndarray:
    return log_shares - np.log(-np.expm1(log_shares.clip(max=-1e-4)))


class Calibration(NamedTuple):
    """A query with more answers gives each share more. `weights` make that shift of its `sizes`."""

    weights: np.ndarray
    log_odds: np.ndarray

    def probabilities(self, log_shares: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        places = log_odds_of(log_shares) + (sizes * self.weights).sum(axis=-1)
        return 1 / (1 + np.exp(-np.interp(places, KNOTS, self.log_odds).clip(-600)))
