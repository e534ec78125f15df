"""What a stage gets from its caller besides options: resources, and a way to report."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Summary = dict[str, Any]
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Progress:
    """Receives a stage's reports. This base class drops them."""

    def note(self, message: str) -> None:
        """Something the user should know."""

    def advance(self, task: str, done: int, total: int | None, unit: str) -> None:
        """`done` units of `task` are finished."""


def machine_threads() -> int:
    """The cores that this process may use, within its container's quota."""
    cores = len(os.sched_getaffinity(0))
    quotas = [
        int(quota) / int(period)
        for quota, period in map(str.split, _cgroup_values("cpu.max", ""))
        if quota != "max"
    ]
    return max(1, round(min([cores, *quotas])))


def machine_memory() -> int:
    """Half of the machine's or container's limit, which leaves room for the runtime."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = _cgroup_values("memory.max", "") + _cgroup_values("memory.limit_in_bytes", "memory")
    return min([physical, *(int(limit) for limit in limits if limit != "max")]) // 2


def _cgroup_values(name: str, controller: str) -> list[str]:
    """A limit's value in this process's control group and in each group above it."""
    membership = Path("/proc/self/cgroup")
    files = []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers == controller:
            root, inner = Path("/sys/fs/cgroup", controller), Path(group.lstrip("/"))
            files += [root / folder / name for folder in (inner, *inner.parents)]
    return [file.read_text().strip() for file in files if os.access(file, os.R_OK)]


@dataclass(frozen=True)
class Job:
    threads: int = field(default_factory=machine_threads)
    memory_flag: int | None = None
    temp_dir: Path | None = None
    force: bool = False
    progress: Progress = field(default_factory=Progress)

    @property
    def memory(self) -> int:
        return self.memory_flag or machine_memory()


@contextmanager
def on_stop_signals(handler: Callable[[int], None]) -> Iterator[None]:
    """Send the stop signals to `handler`, except those that `nohup` or the like ignores."""
    previous = {
        number: signal.signal(number, lambda received, _frame: handler(received))
        for number in STOP_SIGNALS
        if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, old in previous.items():
            signal.signal(number, old)
