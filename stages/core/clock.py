"""When a run must checkpoint or end: by the time, or on a signal."""

import time
from dataclasses import dataclass, field

from stages.core.errors import StoppedError


@dataclass
class Clock:
    started: float
    max_time: float | None
    checkpoint_seconds: float
    signal: int | None = None
    saved_at: float = field(default_factory=time.monotonic)

    def request_stop(self, signal: int) -> None:
        self.signal = signal

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    @property
    def share_used(self) -> float:
        """Of `--max-time`."""
        return self.elapsed / self.max_time if self.max_time else 0.0

    @property
    def checkpoint_due(self) -> bool:
        return bool(self.signal) or time.monotonic() - self.saved_at >= self.checkpoint_seconds

    def checkpoint_saved(self) -> None:
        """Ends the run, if a signal was waiting for this."""
        self.saved_at = time.monotonic()
        if self.signal:
            raise StoppedError(
                self.signal, "stopped after a checkpoint: run the same command to go on"
            )
