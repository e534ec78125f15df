"""The flags that say how a command runs, and the `Job` that follows from them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from signal import SIGPIPE
from typing import Annotated

from gemb_cli.console import open_progress, show
from gemb_cli.signals import on_stop_signals
from stages.core.runtime.errors import GateError, StoppedError
from stages.core.runtime.job import Job, Progress, Summary
from stages.core.runtime.locations import standard_output
from stages.core.runtime.machine import machine_threads
from stages.core.runtime.options import Idle, Only, Option, Options, without
from stages.core.runtime.units import parse_duration, parse_size

CheckpointEvery = Annotated[
    float, Option("The most work that a crash can cost.", "TIME", parse=parse_duration)
]
Force = Annotated[bool, Option("Redo the work, even if its result is up to date.")]
ToFormat = Annotated[
    str,
    Option("The format of `--to -`.", choices=("tsv", "csv", "jsonl", "parquet", "vec")),
    Idle("without --to -", lambda values: str(values.to) != "-"),
]


def only(names: str = "") -> Only:
    """Beside `Run`: a command takes these of its flags, with `--json` and `--quiet`."""
    return Only(f"{names} json quiet")


@dataclass(frozen=True)
class Run(Options):
    checkpoint_every: CheckpointEvery = 300.0
    memory: Annotated[
        int | None,
        Option(
            "The budget, like 512M or 4G. Default: half of the machine's limit.",
            "SIZE",
            parse=parse_size,
        ),
    ] = None
    threads: Annotated[int | None, Option("The most cores to use. Default: all.", "N")] = None
    temp_dir: Annotated[
        Path | None, Option("Where to spill. Default: inside --out, or else TMPDIR.", "DIR")
    ] = None
    force: Force = False
    json: Annotated[bool, Option("Print the result as one JSON object.")] = False
    quiet: Annotated[bool, Option("Print only warnings, errors and --json.")] = False
    # The warnings about flags that have no effect, with which the job begins.
    warnings: tuple[str, ...] = ()

    def __call__(
        self,
        stage: Callable[[Job], Summary],
        for_people: Callable[[Summary], Summary] = dict,
        progress: Progress | None = None,
    ) -> Job:
        """Run a stage, and show its result, also if that fails a gate."""
        try:
            with self.open_job(progress) as job:
                summary = stage(job)
        except GateError as error:
            self.show(error.summary, for_people)
            raise
        self.show(summary, for_people)
        return job

    def writing(
        self,
        to: Path | None,
        to_format: str,
        stage: Callable[..., Summary],
        for_people: Callable[[Summary], Summary] = dict,
    ) -> None:
        """Run a stage of `to` and `job`. With `--to -`, standard output has the data alone."""
        if str(to) != "-":
            self(lambda job: stage(to=to, job=job), for_people)
            return
        try:
            with self.open_job() as job:
                summary = stage(to=standard_output(f".{to_format}"), job=job)
        except BrokenPipeError:
            # The reader has all that it wants, as `head` does.
            raise SystemExit(128 + SIGPIPE) from None
        if not self.json:
            summary = for_people(summary | {"results": []})
        show(summary, self.json, self.quiet, on_stderr=True)

    def show(self, summary: Summary, for_people: Callable[[Summary], Summary] = dict) -> None:
        show(summary if self.json else for_people(summary), self.json, self.quiet)

    def job(self, progress: Progress) -> Job:
        threads = machine_threads() if self.threads is None else self.threads
        for warning in self.warnings:
            progress.warn(warning)
        return Job(
            threads,
            self.memory,
            self.temp_dir,
            self.force,
            progress,
            checkpoint_seconds=self.checkpoint_every,
        )

    @contextmanager
    def open_job(self, progress: Progress | None = None) -> Iterator[Job]:
        """A job that signals can stop. `progress` is for a rank that does not speak to the user."""

        def stop(signal: int) -> None:
            job.stop.request(signal)
            if not job.stop.is_deferred:
                raise StoppedError(signal)

        with open_progress(self.quiet, progress) as shown:
            job = self.job(shown)
            with on_stop_signals(stop):
                yield job


@dataclass(frozen=True)
class RunWithoutOut(Run):
    """The run of a command whose `--out` is optional."""

    force: Annotated[Force, without("out")] = False


Timeout = Annotated[
    float,
    Option("Give up on a rank or a sampler that is silent so long.", "TIME", parse=parse_duration),
]


@dataclass(frozen=True)
class RunOnRanks(Run):
    workers: Annotated[
        int | None,
        Option(
            "The local MPI ranks to start. Give 1 to work alone under mpiexec.",
            "N",
            low=1,
            high=256,
        ),
    ] = None
    timeout: Timeout = 60.0


@dataclass(frozen=True)
class RunOfFit(RunOnRanks):
    checkpoint_every: CheckpointEvery = 10.0
    timeout: Timeout = 30.0
