"""Running a stage on ranks: alone, on those that mpiexec or srun started, or on our own."""

import atexit
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from gemb_cli import launcher
from gemb_cli.console import open_job, show
from gemb_cli.flags import parse_auto
from gemb_cli.signals import on_stop_signals
from stages.core.fitting.data.source import Data
from stages.core.fitting.options import AUTO_HOLDOUT, FitOptions
from stages.core.runtime.errors import GembError, InputError, StoppedError, explain
from stages.core.runtime.job import Job, Progress, Summary
from stages.core.runtime.message import Message
from stages.core.runtime.mpi.group import ALONE, Dismissed, Launch, ProcessGroup
from stages.core.runtime.mpi.launchers import cores_left_idle, launched_processes, under_launcher
from stages.core.runtime.mpi.wire import Wire
from stages.core.runtime.options import check_range
from stages.core.runtime.units import parse_duration

Stage = Callable[[Job, ProcessGroup | Launch], Summary]
MAX_WORKERS = 256


@dataclass(frozen=True)
class MpiFlags:
    workers: int | None
    timeout: str
    checkpoint_every: str
    threads: int | None
    memory: str | None
    force: bool
    temp_dir: Path | None
    json: bool
    quiet: bool
    # Raises if a result, which has been kept and shown, is still a failure.
    verdict: Callable[[Summary], None] = lambda _: None

    def show(self, summary: Summary) -> None:
        show(summary, self.json, self.quiet)
        self.verdict(summary)

    def open_job(self, progress: Progress | None = None) -> AbstractContextManager[Job]:
        resources = self.threads, self.memory, self.force, self.temp_dir
        return open_job(self.quiet, *resources, self.checkpoint_every, progress)


def run_fit(stage: Callable[..., Summary], kind: type[FitOptions], given: dict[str, Any]) -> None:
    """`given` holds a command's flags, each of which has the name of the field that it sets."""
    share = None if given["holdout"] is None else parse_auto("--holdout", given["holdout"])
    is_auto = share is None and given["holdout"] is not None
    given = given | {"holdout": AUTO_HOLDOUT if is_auto else share, "may_have_splits": is_auto}
    options = kind(**{each.name: given[each.name] for each in fields(kind)})
    given["verdict"] = options.check_finished
    flags = MpiFlags(**{each.name: given[each.name] for each in fields(MpiFlags)})
    data = Data(given["data"], given["labels"], given["index_base"])

    def fit(job: Job, group: ProcessGroup | Launch) -> Summary:
        # A fit's `--memory` is for a host, whose ranks divide it.
        if isinstance(group, ProcessGroup) and group.wire:
            job = replace(job, memory_flag=job.memory // group.on_this_host)
        return stage(data, given["out"], options, job, group)

    run_on_ranks(fit, flags)


def is_on_ranks(workers: int | None) -> bool:
    return _joins(workers) or (workers or 1) > 1


def _joins(workers: int | None) -> bool:
    """A lone process needs no MPI, which a script's second command could not start again."""
    return under_launcher() and launched_processes() != 1 and workers != 1


def run_on_ranks(
    stage: Stage, flags: MpiFlags, most: int = MAX_WORKERS, own_out: Path | None = None
) -> None:
    """With `own_out`, a launcher's processes that each name another one work by themselves."""
    workers = 1 if flags.workers is None else flags.workers
    check_range("workers", workers, 1, most)
    timeout = parse_duration(flags.timeout)
    doubt = _unjoined(1, flags)
    if _joins(flags.workers):
        size = _join(stage, timeout, flags, own_out if flags.workers is None else None)
        if size is None:
            return
        doubt = _unjoined(size, flags)
    if doubt and not own_out:
        raise InputError(doubt)
    with flags.open_job() as job:
        if doubt:
            job.progress.warn(doubt)
        launch = Launch(workers, lambda: launcher.launch(workers, job.progress))
        summary = stage(job, launch if workers > 1 else ALONE)
    flags.show(summary)


def _unjoined(size: int, flags: MpiFlags) -> str | None:
    """Processes that cannot find each other each do all the work."""
    launched = launched_processes() or size
    if launched == size or flags.workers is not None:
        return None
    return (
        f"the launcher started {launched} processes, and MPI joins {size}: use `srun "
        "--mpi=pmix` or the mpiexec of gemb's MPI or, for a run on each, give --workers 1"
    )


def _join(stage: Stage, timeout: float, flags: MpiFlags, own_out: Path | None) -> int | None:
    """Run the stage on all ranks. If they part ways instead, return how many had joined."""
    signals: list[int] = []
    # A rank that left in the middle of MPI's start would make the others fail noisily.
    with on_stop_signals(signals.append):
        group, relayed = ProcessGroup(Wire(timeout)), launcher.RELAYED in os.environ
        exit_codes = [1]
        atexit.register(_leave, group, exit_codes)
    try:
        if group.leads and signals:
            raise StoppedError(signals[0])
        if own_out and len(set(group.all_gather(str(own_out)))) == group.size:
            _part_ways(group)
            return group.size
        if group.leads:
            if doubt := _unjoined(group.size, flags):
                raise InputError(doubt)
            _lead(stage, group, flags, relayed)
        else:
            _follow(stage, group, flags)
    except (GembError, OSError, MemoryError) as caught:
        error = explain(caught)
        exit_codes.append(error.exit_code)
        if relayed:
            launcher.relay("failure", str(error), error.exit_code)
        # If rank 0 is gone, rank 1 speaks for all.
        if group.rank > 1:
            sys.exit(error.exit_code)
        raise
    exit_codes.append(0)
    return None


def _part_ways(group: ProcessGroup) -> None:
    with suppress(Dismissed):
        # Rank 0 waits for this, or its dismissal could overtake its last answer.
        group.gather(Message())
        if not group.leads:
            group.follow_to_the_end(None)
    atexit.unregister(_leave)
    _leave(group, [0])


def _leave(group: ProcessGroup, exit_codes: list[int]) -> None:
    with on_stop_signals(lambda _: None):
        group.leave(exit_codes[-1])


def _own_share(job: Job, group: ProcessGroup, flags: MpiFlags) -> Job:
    """`--threads` is for a host, whose ranks divide it."""
    wire = group.wire
    assert wire
    if flags.workers not in (None, group.size):
        raise InputError(f"--workers is {flags.workers}, but the job has {group.size}: drop it")
    if not flags.threads and (idle := cores_left_idle(wire.on_this_host // wire.on_these_cores)):
        job.progress.note(
            f"mpiexec has bound each rank to {job.threads} core(s), and {idle} of this host's stay "
            "idle: give it --bind-to none"
        )
    threads = job.threads // (wire.on_this_host if flags.threads else wire.on_these_cores)
    return replace(job, threads=max(1, threads))


def _lead(stage: Stage, group: ProcessGroup, flags: MpiFlags, relayed: bool) -> None:
    with flags.open_job(launcher.RelayedProgress() if relayed else None) as job:
        if relayed:
            launcher.relay("leader", os.getpid())
        summary = stage(_own_share(job, group, flags), group)
    if relayed:
        launcher.relay("result", summary)
    else:
        flags.show(summary)


def _follow(stage: Stage, group: ProcessGroup, flags: MpiFlags) -> None:
    failure = None
    # A signal to the whole job is for rank 0 to act on, with a checkpoint.
    with on_stop_signals(lambda _: None):
        try:
            try:
                with flags.open_job(Progress()) as job, job.stop.deferred():
                    stage(_own_share(job, group, flags), group)
            except (GembError, OSError, MemoryError) as error:
                failure = explain(error)
            group.follow_to_the_end(failure)
        except Dismissed:
            return
