"""One clock for gemb's sampler and its peers', which run in other environments."""

import time
from collections.abc import Iterable, Sized
from itertools import islice

_WARM_UP = 5


def time_batches(features: Iterable[Sized], batches: int) -> dict[str, float]:
    """Seconds a batch, and its rows of features, which show that the work is the same."""
    marks = [(time.perf_counter(), len(rows)) for rows in islice(features, _WARM_UP + batches)]
    return {
        "seconds": (marks[-1][0] - marks[_WARM_UP - 1][0]) / batches,
        "rows": sum(rows for _, rows in marks) / len(marks),
    }
