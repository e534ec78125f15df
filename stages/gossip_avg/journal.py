"""Rank 0's trace of the whole network, from what the ranks report."""

import math
import time
from dataclasses import dataclass, field

import numpy as np

from stages.core.fitting.fit import Trace
from stages.core.runtime.errors import GembError
from stages.core.runtime.message import Message


@dataclass
class Journal:
    """The clock starts at `preparation`, the seconds that the rows took to shuffle and scale."""

    trace: Trace
    preparation: float
    _started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        self._started -= self.preparation + (self.trace[-1]["seconds"] if self.trace else 0.0)

    def extend(self, reports: list[Message]) -> None:
        messages, size = np.sum([each.fields["traffic"] for each in reports], axis=0).tolist()
        last = self.trace[-1] if self.trace else {"rows": 0, "cumulative_loss": 0.0}
        for point in np.stack([each.arrays["points"] for each in reports], axis=1):
            rounds, weights = int(point[0, 0]), point[:, 4:]
            mean = weights.mean(axis=0)
            apart = math.sqrt(np.square(weights - mean).sum(axis=1).mean())
            last = {
                "iteration": rounds,
                "seconds": float(point[0, 1]) - self._started,
                "rows": last["rows"] + int(point[:, 3].sum()),
                "cumulative_loss": last["cumulative_loss"] + float(point[:, 2].sum()),
                "disagreement": apart / (float(np.linalg.norm(mean)) or 1.0),
                "messages": rounds * messages,
                "bytes": rounds * size,
            }
            if not math.isfinite(last["cumulative_loss"] + last["disagreement"]):
                raise GembError(f"learning diverged by round {rounds}: give more --rounds")
            self.trace.append(last)
