"""When a run must checkpoint or end: by the time, or on request."""

import time
from dataclasses import dataclass, field

from stages.core.runtime.errors import StoppedError
from stages.core.runtime.job import Job


@dataclass
class Clock:
    job: Job
    started: float = field(default_factory=time.monotonic)
    max_time: float | None = None
    saved_at: float = field(default_factory=time.monotonic)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    @property
    def share_used(self) -> float:
        """The share of `--max-time` that has passed."""
        return self.elapsed / self.max_time if self.max_time else 0.0

    @property
    def checkpoint_due(self) -> bool:
        waited = time.monotonic() - self.saved_at
        return bool(self.job.stop.signal) or waited >= self.job.checkpoint_seconds

    def checkpoint_saved(self) -> None:
        """Ends the run, if a request to stop was waiting for this."""
        self.saved_at = time.monotonic()
        if signal := self.job.stop.signal:
            raise StoppedError(signal, "stopped after a checkpoint: run the same command to go on")
