"""`gemb optimize-qn`: every rank reads its shard, and rank 0 runs the solver."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from stages.core.fitting.data.source import Data
from stages.core.fitting.fit import Fit, check_room, describe, iterations_of, stage_fit
from stages.core.fitting.objective import Objective
from stages.core.fitting.scaling import start_weights
from stages.core.fitting.scan import Scan, Statistics
from stages.core.fitting.task import FitTask
from stages.core.runtime.clock import Clock
from stages.core.runtime.errors import GembError, InputError
from stages.core.runtime.feature_rows import Matrix
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.message import Message
from stages.core.runtime.mpi.group import ALONE, Launch, ProcessGroup
from stages.core.runtime.threads import Team, open_pool, open_team
from stages.core.runtime.units import format_size
from stages.core.storage.artifact import Artifact
from stages.core.storage.resuming import Goal
from stages.core.storage.store import Output
from stages.optimize_qn.dave import Dave, check_matrix_room
from stages.optimize_qn.history import pairs_for
from stages.optimize_qn.journal import Estimate, Journal
from stages.optimize_qn.lbfgs import Lbfgs
from stages.optimize_qn.local_rows import LocalRows
from stages.optimize_qn.options import QnOptions
from stages.optimize_qn.pool import WorkerPool
from stages.optimize_qn.preconditioner import Curvature
from stages.optimize_qn.problem import Problem
from stages.optimize_qn.worker import Worker

# The optimum does not depend on these, so a fit may go on under other values.
_ROUTE_OPTIONS = ("workers", "tol", "max_iterations", "deadline")


def optimize_qn(
    data: Data, out: Path, options: QnOptions, job: Job, group: ProcessGroup | Launch = ALONE
) -> Summary:
    if group.size == 1:
        job.progress.no_effect("with one worker", deadline=options.deadline)
    return _QnTask(data, out, options).run(group, job)


def _log_odds(objective: Objective, counts: np.ndarray, rows: int) -> np.ndarray:
    """The best intercepts for weights of 0. They save iterations where some classes are rare."""
    logs = np.log(counts + 0.5)
    if objective.multilabel:
        return logs - np.log(np.maximum(rows - counts, 0) + 0.5)
    return logs[1:] - logs[0] if objective.classes == 2 else logs - logs.mean()


class _QnTask(FitTask[QnOptions]):
    def settled(self) -> dict[str, Any]:
        return {
            "stage": "OptimizeQn",
            "overlap": self.options.overlap_share,
            "sampling": self.options.sampling or "consecutive",
            "tol": self.options.tolerance,
        }

    def follow(self, group: ProcessGroup, job: Job) -> None:
        with open_team(job.threads) as team:
            worker = self._load(group, job, team)[1]
            # An empty request ends the fit, in a job that goes on to other work.
            while (request := group.receive(0)).fields:
                group.send([0], worker.answer(request))

    def lead(self, output: Output, group: ProcessGroup, job: Job) -> Summary:
        with open_team(job.threads) as team, open_pool(1) as thread:
            stats, worker = self._load(group, job, team)
            objective = stats.objective(self.options)
            job.progress.note(
                f"plan: {self.options.method} on {stats.rows} rows and {objective.features} "
                f"features, with {group.size} worker(s) of {job.threads} thread(s)"
            )
            earlier = self._earlier_fit(output)
            trace = earlier.trace if earlier else []
            journal = Journal(output, stats, objective, group, Clock(job), trace)
            pool = WorkerPool(group, worker, thread, job.progress)
            with job.stop.deferred(), np.errstate(over="ignore", invalid="ignore"):
                result, ended_by = self._solve(stats, pool, journal, earlier)
                summary = self._summarise(stats, pool, journal, result, ended_by)
                staged = stage_fit(output, stats, objective, result.weights, trace)
                return output.commit(*staged, summary)

    def _load(self, group: ProcessGroup, job: Job, team: Team) -> tuple[Statistics, Worker]:
        scan = Scan(self.reader(group, job), group, job.progress)
        parts, targets, held = [], [], 0
        for part, labels in scan:
            parts.append(part)
            targets.append(labels)
            if (held := held + part.nbytes + 2 * labels.nbytes) > job.memory:
                raise InputError(
                    f"a shard of {self.data.name} is over its {format_size(job.memory)} of "
                    "--memory: raise that, add hosts, or use `gemb gossip-avg`, which streams"
                )
        stats = scan.statistics()
        objective, schema = stats.objective(self.options), stats.schema
        # Rank 0 holds the pairs, and two rounds of every rank's answers.
        solver = pairs_for(objective.size) + 12 + 2 * group.size if group.leads else 4
        check_room(objective, solver + 2 * job.threads, job.memory - held, self.data.name)
        if self.options.method == "dave":
            check_matrix_room(objective, job.memory - held)
        for index in range(len(parts)):
            parts[index] = parts[index].within(schema.first_index, schema.features)
        matrix = Matrix.joined(parts, schema.features)
        local = LocalRows(objective, matrix, scan.settle(Matrix.joined(targets, 1)), team)
        worker = Worker(local, self.options, group.rank, group.size)
        group.gather(Message())
        return stats, worker

    def _earlier_fit(self, output: Output) -> Fit | None:
        def is_own(earlier: Artifact) -> bool:
            # A converged fit with other workers is done afresh, so that its figures are its own.
            return not earlier.summary.get("converged") and output.matches(earlier, _ROUTE_OPTIONS)

        goal = Goal(self.options.max_iterations, "iterations", iterations_of)
        earlier = output.resume(goal, is_own)
        return Fit.checked(earlier) if earlier else None

    def _solve(
        self, stats: Statistics, pool: WorkerPool, journal: Journal, earlier: Fit | None
    ) -> tuple[Estimate, str]:
        options, objective = self.options, journal.objective
        answers = pool.round(Message({"task": "curvature"}))
        if not (plain := Curvature.of_answers(list(answers.values()))):
            raise GembError("every rank that held rows is lost: run the same command again")
        standard = plain.scaling(replace(objective, l2=1e-2 * objective.l2), 1, diagonal=True)
        cold = start_weights(objective, standard, stats.label_mean, options.seed)
        scale, strength = stats.label_variance / 2, 1.0
        if objective.classes:
            counts = np.sum([answer.arrays["classes"] for answer in answers.values()], axis=0)
            rows = sum(answer.fields["rows"] for answer in answers.values())
            if objective.intercept and not objective.hidden:
                objective.tables(cold)[0][-1] = _log_odds(objective, counts, rows)
            scores = objective.tables(cold)[-1][-1:]
            scale, strength = math.log(objective.classes), float(objective.curvatures(scores)[0])
        problem = Problem(objective, options, pool, journal, stats.rows_by_rank, cold, scale)
        weights = problem.better_start(earlier.weights) if earlier else cold
        if options.method == "dave":
            scaling = plain.scaling(objective, objective.curvature_bound, diagonal=True)
            return Dave(problem, scaling).minimise(weights)
        return Lbfgs(problem, plain.scaling(objective, strength)).minimise(weights)

    def _summarise(
        self, stats: Statistics, pool: WorkerPool, journal: Journal, result: Estimate, ended_by: str
    ) -> Summary:
        workers, job = len(stats.rows_by_rank), journal.clock.job
        lost = sorted(set(range(workers)) - set(result.responders))
        lost_rows = sum(stats.rows_by_rank[rank] for rank in lost)
        if not lost and ended_by != "converged":
            remedy = "raise --tol" if ended_by == "stalled" else "raise --max-iterations to go on"
            job.progress.warn(f"the fit has not converged: {remedy}")
        return {
            "method": self.options.method,
            "objective": result.objective,
            "gradient_norm": result.gradient_norm,
            "iterations": journal.iterations,
            "converged": ended_by == "converged" and not lost,
            "ended_by": "lost_shards" if lost else ended_by,
            "workers": workers,
            "fit_seconds": journal.seconds,
            "lost_shards": lost,
            "lost_rows": lost_rows,
            "late_answers": pool.late_answers,
            "bytes_moved": journal.bytes_moved,
            **describe(stats, journal.objective),
        }
