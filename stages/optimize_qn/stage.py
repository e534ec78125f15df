"""`gemb optimize-qn`: every rank reads its shard, and rank 0 runs the solver."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from stages.core.fitting.census import Census, ShardScan
from stages.core.fitting.data.matrix import Matrix
from stages.core.fitting.fit import Fit, check_room, describe, stage_fit
from stages.core.fitting.scaling import start_weights
from stages.core.fitting.task import FitTask
from stages.core.runtime.clock import Clock
from stages.core.runtime.errors import GembError, InputError
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.message import Message
from stages.core.runtime.mpi.group import Ranks
from stages.core.runtime.threads import Team, open_team
from stages.core.runtime.units import format_size
from stages.core.storage.artifact import CHECKPOINT, MANIFEST
from stages.core.storage.store import Output
from stages.optimize_qn.crew import Crew
from stages.optimize_qn.dave import Dave, check_matrix_room
from stages.optimize_qn.history import pairs_for
from stages.optimize_qn.journal import Estimate, Journal
from stages.optimize_qn.lbfgs import Lbfgs
from stages.optimize_qn.options import QnOptions
from stages.optimize_qn.preconditioner import Curvature
from stages.optimize_qn.problem import Problem
from stages.optimize_qn.shard import Shard
from stages.optimize_qn.worker import Worker

# The optimum does not depend on these, so a fit may go on under other values.
_ROUTE_OPTIONS = ("workers", "tol", "max_iterations", "deadline")


@dataclass(frozen=True)
class OptimizeQn(FitTask[QnOptions]):
    def __post_init__(self) -> None:
        options = self.options
        if options.method == "dave":
            if options.hidden:
                raise InputError("--method dave needs a convex objective: drop it, or --hidden")
            if options.batch_fraction < 1 or options.step or options.deadline:
                raise InputError("--batch-fraction, --step and --deadline are for --method lbfgs")

    def is_finished(self, summary: Summary) -> bool:
        return not summary["lost_shards"]

    def follow(self, ranks: Ranks, job: Job) -> None:
        with open_team(job.threads) as team:
            worker = self._load(ranks, job, team)[1]
            ranks.gather(Message())
            while True:
                ranks.send([0], worker.answer(ranks.receive(0)))

    def lead(self, output: Output, ranks: Ranks, job: Job) -> Summary:
        with open_team(job.threads) as team, ThreadPoolExecutor(1) as thread:
            census, worker = self._load(ranks, job, team)
            ranks.gather(Message())
            objective, note = census.objective(self.options), job.progress.note
            note(
                f"plan: {self.options.method} on {census.rows} rows and {objective.features} "
                f"features, with {ranks.size} worker(s) of {job.threads} thread(s)"
            )
            earlier = self._earlier_fit(output, job)
            clock = Clock(job)
            trace = earlier.trace if earlier else []
            journal = Journal(output, census.schema, objective, ranks, clock, job.progress, trace)
            crew = Crew(ranks, worker, thread, job.progress)
            with job.stop.deferred(), np.errstate(over="ignore", invalid="ignore"):
                result, ended_by = self._solve(census, crew, journal, earlier)
                summary = self._summarise(census, crew, journal, result, ended_by, job)
                staged = stage_fit(output, census.schema, objective, result.weights, trace)
                return output.commit(*staged, summary)

    def _load(self, ranks: Ranks, job: Job, team: Team) -> tuple[Census, Worker]:
        scan = ShardScan(self.reader(ranks, job), ranks, job.progress)
        parts, targets, held = [], [np.zeros(0)], 0
        for part, labels in scan:
            parts.append(part)
            targets.append(labels)
            if (held := held + part.nbytes + 3 * labels.nbytes) > job.memory:
                raise InputError(
                    f"a shard of {self.data.name} is over its {format_size(job.memory)} of "
                    "--memory: raise that, add hosts, or use `gemb gossip-avg`, which streams"
                )
        census = scan.census()
        objective, schema = census.objective(self.options), census.schema
        # Rank 0 holds the pairs, and two rounds of every rank's answers.
        solver = pairs_for(objective.size) + 12 + 2 * ranks.size if ranks.leads else 4
        check_room(objective, solver + 2 * job.threads, job.memory - held, self.data.name)
        if self.options.method == "dave":
            check_matrix_room(objective, job.memory - held)
        for index in range(len(parts)):
            parts[index] = parts[index].within(schema.first_index, schema.features)
        matrix = Matrix.joined(parts, schema.features)
        shard = Shard(objective, matrix, scan.settle(np.concatenate(targets)), team)
        worker = Worker(shard, self.options, ranks.rank, ranks.size)
        worker.warm_up()
        return census, worker

    def _earlier_fit(self, output: Output, job: Job) -> Fit | None:
        for record in (CHECKPOINT, MANIFEST):
            if not (earlier := output.earlier(record)):
                continue
            # A finished fit with other workers is done afresh, so that its figures are its own.
            unfinished = record == CHECKPOINT or not earlier.summary.get("converged")
            if unfinished and output.matches(earlier, _ROUTE_OPTIONS):
                fit = Fit.checked(earlier)
                if len(fit.trace) < self.options.max_iterations:
                    job.progress.note(f"going on from {output.path / record}")
                    return fit
            elif record == CHECKPOINT:
                job.progress.note(output.stale_checkpoint)
        return None

    def _solve(
        self, census: Census, crew: Crew, journal: Journal, earlier: Fit | None
    ) -> tuple[Estimate, str]:
        options, objective = self.options, journal.objective
        answers = crew.round(Message({"task": "curvature"}), patient=True, deadline=None)
        if not (plain := Curvature.of_answers(list(answers.values()))):
            raise GembError("every rank that held rows is lost: run the same command again")
        standard = plain.scaling(replace(objective, l2=1e-2 * objective.l2), 1, diagonal=True)
        cold = start_weights(objective, standard, census.label_mean, options.seed)
        scale = math.log(objective.classes) if objective.classes else census.label_variance / 2
        problem = Problem(objective, options, crew, journal, census.shard_rows, cold, scale)
        weights = problem.better_start(earlier.weights) if earlier else cold
        if options.method == "dave":
            scaling = plain.scaling(objective, objective.curvature_bound, diagonal=True)
            return Dave(problem, scaling).minimise(weights)
        strength = (objective.classes - 1) / objective.classes**2 if objective.classes else 1.0
        return Lbfgs(problem, plain.scaling(objective, strength)).minimise(weights)

    def _summarise(
        self,
        census: Census,
        crew: Crew,
        journal: Journal,
        result: Estimate,
        ended_by: str,
        job: Job,
    ) -> Summary:
        workers = len(census.shard_rows)
        lost = sorted(set(range(workers)) - set(result.responders))
        lost_rows = sum(census.shard_rows[rank] for rank in lost)
        if lost:
            job.progress.note(
                f"this fit lacks {lost_rows} rows, of rank(s) {', '.join(map(str, lost))}: run "
                "the same command again to finish it on all the data"
            )
        elif ended_by != "converged":
            remedy = "raise --tol" if ended_by == "stalled" else "raise --max-iterations to go on"
            job.progress.note(f"the fit has not converged: {remedy}")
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
            "late_answers": crew.late_answers,
            "bytes_moved": journal.bytes_moved,
            **describe(census, journal.objective),
        }
