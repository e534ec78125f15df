"""Running a stage on ranks: alone, on those that mpiexec or srun started, or on our own."""

import atexit
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from gemb_cli import launcher
from gemb_cli.run import RunOnRanks
from gemb_cli.signals import on_stop_signals
from stages.core.fitting.data.source import Data
from stages.core.fitting.options import FitOptions
from stages.core.runtime.errors import GembError, InputError, StoppedError, explain
from stages.core.runtime.job import Job, Progress, Summary
from stages.core.runtime.memory import rank_memory
from stages.core.runtime.message import Message
from stages.core.runtime.mpi.group import ALONE, Dismissed, Launch, ProcessGroup
from stages.core.runtime.mpi.launchers import cores_left_idle, launched_processes, under_launcher
from stages.core.runtime.mpi.wire import Wire

Stage = Callable[[Job, ProcessGroup | Launch], Summary]
Verdict = Callable[[Summary], None]


def run_fit(
    stage: Callable[..., Summary], data: Data, out: Path, options: FitOptions, run: RunOnRanks
) -> None:
    def fit(job: Job, group: ProcessGroup | Launch) -> Summary:
        if isinstance(group, ProcessGroup) and group.wire:
            job = replace(
                job,
                memory_flag=rank_memory(job.memory_flag, group.on_this_host, flag_is_for_host=True),
            )
        return stage(data, out, options, job, group)

    run_on_ranks(fit, out, run, options.check_finished)


def _joins(workers: int | None) -> bool:
    """A lone process needs no MPI, which a script's second command could not start again."""
    return under_launcher() and launched_processes() != 1 and workers != 1


def run_on_ranks(
    stage: Stage,
    out: Path,
    run: RunOnRanks,
    verdict: Verdict = lambda _: None,
    for_people: Callable[[Summary], Summary] = dict,
) -> None:
    """`verdict` raises if a result, which has been kept and shown, is still a failure."""

    def finish(summary: Summary) -> None:
        run.show(summary, for_people)
        verdict(summary)

    if _joins(run.workers):
        _join(stage, out, run, finish)
        return
    _check_joined(1, run)
    workers = run.workers or 1
    with run.open_job() as job:
        launch = Launch(workers, lambda: launcher.launch(workers, job.progress))
        summary = stage(job, launch if workers > 1 else ALONE)
    finish(summary)


def _check_joined(size: int, run: RunOnRanks) -> None:
    """Processes that cannot find each other would each do all the work."""
    launched = launched_processes() or size
    if launched != size and run.workers is None:
        raise InputError(
            f"the launcher started {launched} processes, and MPI joins {size}: use `srun "
            "--mpi=pmix` or the mpiexec of gemb's MPI or, for a run on each, give --workers 1"
        )


def _join(stage: Stage, out: Path, run: RunOnRanks, finish: Verdict) -> None:
    signals: list[int] = []
    # A rank that left in the middle of MPI's start would make the others fail noisily.
    with on_stop_signals(signals.append):
        group, relayed = ProcessGroup(Wire(run.timeout)), launcher.RELAYED in os.environ
        exit_codes = [1]
        atexit.register(_leave, group, exit_codes)
    try:
        outs = {each.fields["out"] for each in group.gather(Message({"out": str(out)}))}
        if group.leads:
            if signals:
                raise StoppedError(signals[0])
            _check_joined(group.size, run)
            if len(outs) == group.size > 1:
                raise InputError(
                    "each rank has another --out or --to: give them all the same or, for a run on "
                    "each, give --workers 1"
                )
            _lead(stage, group, run, relayed, finish)
        else:
            _follow(stage, group, run)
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


def _leave(group: ProcessGroup, exit_codes: list[int]) -> None:
    with on_stop_signals(lambda _: None):
        group.leave(exit_codes[-1])


def _own_share(job: Job, group: ProcessGroup, run: RunOnRanks) -> Job:
    """`--threads` is for a host, whose ranks divide it."""
    wire = group.wire
    assert wire
    if run.workers not in (None, group.size):
        raise InputError(f"--workers is {run.workers}, but the job has {group.size}: drop it")
    if not run.threads and (idle := cores_left_idle(wire.on_this_host // wire.on_these_cores)):
        job.progress.note(
            f"mpiexec has bound each rank to {job.threads} core(s), and {idle} of this host's stay "
            "idle: give it --bind-to none"
        )
    threads = job.threads // (wire.on_this_host if run.threads else wire.on_these_cores)
    return replace(job, threads=max(1, threads))


def _lead(
    stage: Stage, group: ProcessGroup, run: RunOnRanks, relayed: bool, finish: Verdict
) -> None:
    with run.open_job(launcher.RelayedProgress() if relayed else None) as job:
        if relayed:
            launcher.relay("leader", os.getpid())
        summary = stage(_own_share(job, group, run), group)
    if relayed:
        launcher.relay("result", summary)
    else:
        finish(summary)


def _follow(stage: Stage, group: ProcessGroup, run: RunOnRanks) -> None:
    failure = None
    # A signal to the whole job is for rank 0 to act on, with a checkpoint.
    with on_stop_signals(lambda _: None):
        try:
            try:
                with run.open_job(Progress()) as job, job.stop.deferred():
                    stage(_own_share(job, group, run), group)
            except (GembError, OSError, MemoryError) as error:
                failure = explain(error)
            group.follow_to_the_end(failure)
        except Dismissed:
            return
