"""How a fitting stage begins on its ranks."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from stages.core.fitting.data.source import Data, Reader
from stages.core.fitting.options import FitOptions
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.message import Message
from stages.core.runtime.mpi.group import Ranks
from stages.core.storage.fields import Identity
from stages.core.storage.store import Output, open_output

Options = TypeVar("Options", bound=FitOptions)


@dataclass(frozen=True)
class FitTask(ABC, Generic[Options]):
    """Every rank needs DATA at the same path. Only rank 0 writes to `out`."""

    data: Data
    out: Path
    options: Options

    @abstractmethod
    def lead(self, output: Output, ranks: Ranks, job: Job) -> Summary: ...

    @abstractmethod
    def follow(self, ranks: Ranks, job: Job) -> None: ...

    def is_finished(self, summary: Summary) -> bool:
        return True

    def inputs(self, workers: int) -> dict[str, Any]:
        """The inputs' fingerprints. Raises if they cannot serve."""
        prints = self.data.fingerprints()
        if self.data.is_model and not self.data.labels:
            raise InputError(f"{self.data.name} is a MODEL: give its nodes' --labels")
        if workers > 1 and None in prints.values():
            raise InputError("several workers cannot read one pipe: put the data in a file")
        return prints

    def stored(self, workers: int, job: Job) -> Summary | None:
        """The result of the same run, if it has finished."""
        with self._open(workers, job) as output:
            return self._reuse(output)

    def run(self, ranks: Ranks, job: Job) -> Summary | None:
        """Rank 0 returns the summary."""
        if not ranks.leads:
            ranks.broadcast(Message())
            self.follow(ranks, job)
            return None
        with self._open(ranks.size, job) as output:
            if stored := self._reuse(output):
                return stored
            ranks.broadcast(Message())
            return self.lead(output, ranks, job)

    def reader(self, ranks: Ranks, job: Job) -> Reader:
        return Reader(self.data, self.options.labels, "train", ranks.share, self.scratch(job))

    def scratch(self, job: Job) -> Path:
        return job.temp_dir or self.out

    @contextmanager
    def _open(self, workers: int, job: Job) -> Iterator[Output]:
        identity = {"stage": type(self).__name__, **asdict(self.options), "workers": workers}
        with open_output(self.out, "fit", Identity(identity), self.inputs(workers), job) as output:
            yield output

    def _reuse(self, output: Output) -> Summary | None:
        stored = output.reuse()
        return stored if stored and self.is_finished(stored) else None
