"""Fitting the best answers' probabilities, by a logistic regression that keeps their order."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from stages.core.ranker.calibration import KNOTS, Calibration, log_odds_of

_MOST_ANSWERS = 100_000
# The pull towards taking each share for a probability, in units of one answer's loss.
_PRIOR = 3.0


def calibrate(
    log_shares: np.ndarray, sizes: np.ndarray, is_true: np.ndarray, is_trial: np.ndarray
) -> Calibration:
    """The arguments have a row for each answer. The probability is true answers over trials."""
    kept = slice(None, None, 1 + len(is_true) // _MOST_ANSWERS)
    shares, sizes, is_true, is_trial = (
        each[kept] for each in (log_odds_of(log_shares), sizes, is_true, is_trial)
    )
    count, widths = sizes.shape[1], np.diff(KNOTS)
    # The weights, the log-odds at the second knot, and the slope up to each later one.
    start = np.r_[np.zeros(count), KNOTS[1], np.ones(len(widths) - 1)]

    def calibration_of(point: np.ndarray) -> Calibration:
        rises = np.r_[-widths[0], 0, np.cumsum(point[count + 1 :] * widths[1:])]
        return Calibration(point[:count], point[count] + rises)

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights, at_knots = calibration_of(point)
        places = (shares + sizes @ weights).clip(KNOTS[0], KNOTS[-1])
        spans = (KNOTS.searchsorted(places) - 1).clip(0)
        within, slopes = places - KNOTS[spans], (np.diff(at_knots) / widths)[spans]
        log_odds = at_knots[spans] + within * slopes
        errors, away = is_trial * expit(log_odds) - is_true, point - start
        by_span = np.bincount(spans, errors, len(widths))
        d_slopes = np.bincount(spans, errors * within, len(widths))
        d_slopes += widths * (by_span.sum() - by_span.cumsum())
        gradient = np.r_[(errors * slopes) @ sizes, errors.sum(), d_slopes[1:]]
        loss = np.logaddexp(0, log_odds) @ is_trial - log_odds[is_true].sum()
        return loss + _PRIOR / 2 * away @ away, gradient + _PRIOR * away

    bounds = [(None, None)] * (count + 1) + [(0.01, None)] * (len(widths) - 1)
    limits = {"maxiter": 80}
    found = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=limits)
    return calibration_of(found.x)
