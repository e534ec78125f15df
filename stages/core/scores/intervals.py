"""The 95% range of a mean."""

import math

_TAIL = 0.025


def interval(mean: float, mean_square: float, count: int, least: float = 0.0) -> list[float]:
    """Student's interval, from `count` independent values that lie between `least` and 1."""
    # Not at the top, since it is slow to import, and validation does without it.
    from scipy.special import stdtrit

    variance = mean_square - mean**2
    if count < 2 or variance < 1e-12:
        # Equal values show no spread, yet up to this share of all values could be any other.
        share = 1 - _TAIL ** (1 / count)
        return [float(mean - share * (mean - least)), float(mean + share * (1 - mean))]
    reach = stdtrit(count - 1, 1 - _TAIL) * math.sqrt(variance / (count - 1))
    return [float(max(least, mean - reach)), float(min(1, mean + reach))]
