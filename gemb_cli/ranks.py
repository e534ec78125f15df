"""Running a stage on ranks: alone, on those that mpiexec or srun started, or on our own."""

import atexit
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from gemb_cli import launcher
from gemb_cli.console import open_job, show
from gemb_cli.signals import on_stop_signals
from stages.core.runtime.errors import GembError, InputError, explain
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.mpi.group import Dismissed, Ranks
from stages.core.runtime.mpi.wire import Wire, under_launcher
from stages.core.runtime.units import parse_duration

Stage = Callable[[Ranks, Job], Summary | None]


@dataclass(frozen=True)
class RankFlags:
    workers: int | None
    timeout: str
    checkpoint_every: str
    threads: int | None
    memory: str | None
    force: bool
    temp_dir: Path | None
    json: bool
    quiet: bool

    def open_job(self, quiet: bool = False) -> AbstractContextManager[Job]:
        return open_job(
            self.quiet or quiet,
            self.threads,
            self.memory,
            self.force,
            self.temp_dir,
            self.checkpoint_every,
        )


def run_on_ranks(
    stage: Stage, stored: Callable[[int, Job], Summary | None], flags: RankFlags
) -> None:
    """`stored` checks the inputs, and gives a finished run's result without starting MPI."""
    timeout = parse_duration(flags.timeout)
    if under_launcher():
        _join(stage, Wire(timeout), flags)
        return
    workers = flags.workers or 1
    with flags.open_job() as job:
        if workers == 1:
            summary = stage(Ranks(), job)
        else:
            summary = stored(workers, job) or launcher.launch(workers, job.progress)
    assert summary
    show(summary, flags.json, flags.quiet)


def _join(stage: Stage, wire: Wire, flags: RankFlags) -> None:
    ranks, relayed = Ranks(wire), launcher.RELAYED in os.environ
    exit_codes = [1]
    atexit.register(_leave, ranks, exit_codes)
    try:
        if ranks.leads:
            _lead(stage, ranks, flags, relayed)
        else:
            _follow(stage, ranks, flags)
    except (GembError, OSError, MemoryError) as caught:
        error = explain(caught)
        exit_codes.append(error.exit_code)
        if relayed:
            launcher.relay("failure", str(error), error.exit_code)
        # If rank 0 is gone, rank 1 speaks for all.
        if ranks.rank > 1:
            sys.exit(error.exit_code)
        raise
    exit_codes.append(0)


def _leave(ranks: Ranks, exit_codes: list[int]) -> None:
    with on_stop_signals(lambda _: None):
        ranks.leave(exit_codes[-1])


def _own_share(job: Job, ranks: Ranks, flags: RankFlags) -> Job:
    """`--threads` and `--memory` are for a host, whose ranks divide them."""
    wire = ranks.wire
    assert wire
    if flags.workers not in (None, ranks.size):
        raise InputError(f"--workers is {flags.workers}, but the job has {ranks.size}: drop it")
    threads = job.threads // (wire.on_this_host if flags.threads else wire.on_these_cores)
    return replace(job, threads=max(1, threads), memory_flag=job.memory // wire.on_this_host)


def _lead(stage: Stage, ranks: Ranks, flags: RankFlags, relayed: bool) -> None:
    with flags.open_job(quiet=relayed) as job:
        if relayed:
            launcher.relay("leader", os.getpid())
            job = replace(job, progress=launcher.RelayedProgress())
        summary = stage(ranks, _own_share(job, ranks, flags))
    assert summary
    if relayed:
        launcher.relay("result", summary)
    else:
        show(summary, flags.json, flags.quiet)


def _follow(stage: Stage, ranks: Ranks, flags: RankFlags) -> None:
    failure = None
    # A signal to the whole job is for rank 0 to act on, with a checkpoint.
    with on_stop_signals(lambda _: None):
        try:
            try:
                with flags.open_job(quiet=True) as job, job.stop.deferred():
                    stage(ranks, _own_share(job, ranks, flags))
            except (GembError, OSError, MemoryError) as error:
                failure = explain(error)
            ranks.follow_to_the_end(failure)
        except Dismissed:
            return
