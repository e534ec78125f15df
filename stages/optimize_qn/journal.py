"""The trace of a fit, and its checkpoints."""

import time
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from stages.core.fitting.fit import Trace, stage_fit
from stages.core.fitting.objective import Objective
from stages.core.fitting.scan import Statistics
from stages.core.runtime.clock import Clock
from stages.core.runtime.mpi.group import ProcessGroup
from stages.core.storage.artifact import CHECKPOINT
from stages.core.storage.store import Output


class Estimate(NamedTuple):
    """Weights, with the objective and its gradient's length on the shards of `responders`."""

    weights: np.ndarray
    objective: float
    gradient_norm: float
    responders: list[int]


@dataclass
class Journal:
    output: Output
    stats: Statistics
    objective: Objective
    group: ProcessGroup
    clock: Clock
    trace: Trace
    _started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        earlier = self.trace[-1] if self.trace else {"seconds": 0.0, "bytes": 0}
        self._started -= earlier["seconds"]
        self._earlier_bytes = int(earlier["bytes"]) - self.group.bytes_moved

    @property
    def iterations(self) -> int:
        return len(self.trace)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def bytes_moved(self) -> int:
        return self._earlier_bytes + self.group.bytes_moved

    def record(self, estimate: Estimate) -> None:
        self.trace.append(
            {
                "iteration": self.iterations + 1,
                "seconds": self.seconds,
                "objective": estimate.objective,
                "gradient_norm": estimate.gradient_norm,
                "responders": len(estimate.responders),
                "bytes": self.bytes_moved,
            }
        )
        self.clock.job.progress.advance("fitting", self.iterations, None, "iterations")
        if self.clock.checkpoint_due:
            staged = stage_fit(
                self.output, self.stats, self.objective, estimate.weights, self.trace
            )
            self.output.commit(*staged, {}, CHECKPOINT)
            self.clock.checkpoint_saved()
