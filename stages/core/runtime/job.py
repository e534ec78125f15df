"""What a stage gets from its caller besides options: resources, a way to report, and to stop."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from signal import SIGINT
from typing import Any

from stages.core.runtime.errors import visible
from stages.core.runtime.machine import machine_memory, machine_threads
from stages.core.runtime.options import check_range, flag_of

Summary = dict[str, Any]


class Progress:
    """Receives a stage's reports. This base class keeps the warnings, and drops the rest."""

    def __init__(self) -> None:
        self.warnings: list[str] = []

    def note(self, message: str) -> None:
        """What the run is doing."""

    def advance(self, task: str, done: int, total: int | None, unit: str) -> None:
        """`done` units of `task` are finished."""

    def warn(self, message: str) -> None:
        """Something that may make the result other than the user meant."""
        if (message := visible(message)) not in self.warnings:
            self.warnings.append(message)
            self.show_warning(message)

    def show_warning(self, message: str) -> None:
        self.note(f"warning: {message}")

    def no_effect(self, when: str, **given: object) -> None:
        """Warn of each flag that was given: `when` completes "--flag has no effect ..."."""
        for name, value in given.items():
            if value is not None and value is not False:
                self.warn(f"{flag_of(name)} has no effect {when}")


class PartProgress(Progress):
    """For a stage that another runs: its advance shows as the caller's own, and nothing else."""

    def __init__(self, parent: Progress, part: str) -> None:
        super().__init__()
        self._parent, self._part = parent, part

    def advance(self, task: str, done: int, total: int | None, unit: str) -> None:
        self._parent.advance(f"{self._part}: {task}", done, total, unit)


@dataclass
class Stop:
    """A request that the run end, which a signal handler or any thread may make."""

    signal: int | None = None
    is_deferred: bool = False

    def request(self, signal: int = SIGINT) -> None:
        self.signal = signal

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """In this block the stage looks at `signal` itself, and must not be interrupted."""
        before, self.is_deferred = self.is_deferred, True
        try:
            yield
        finally:
            self.is_deferred = before


@dataclass(frozen=True)
class Job:
    threads: int = field(default_factory=machine_threads)
    memory_flag: int | None = None
    temp_dir: Path | None = None
    force: bool = False
    progress: Progress = field(default_factory=Progress)
    stop: Stop = field(default_factory=Stop)
    checkpoint_seconds: float = 300.0

    def __post_init__(self) -> None:
        check_range("threads", self.threads, 1, 1024)

    @property
    def memory(self) -> int:
        return self.memory_flag or machine_memory()

    def result(self, summary: Summary) -> Summary:
        """What every stage returns."""
        return {**summary, "warnings": list(self.progress.warnings)}
