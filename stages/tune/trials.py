"""Training and measuring one trial at a time, with a journal from which a search resumes.

A search decides only by the trials that it has had and by `Trials.left`. Both are in the journal,
so after a kill it comes to the same trial again, which goes on from its own checkpoint.
"""

import math
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.runtime.errors import GembError, UnsuitedError
from stages.core.runtime.job import Job, PartProgress, Progress
from stages.core.runtime.threads import open_team
from stages.core.scores.held_out import FEWEST_EDGES, Protocol
from stages.core.scores.question import Question
from stages.core.scores.validation import validate
from stages.core.storage.fields import spell_out
from stages.core.storage.searches import resume_search, write_journal
from stages.core.storage.store import delete_artifact
from stages.families.common.options import FAMILIES
from stages.families.common.record import DivergedError
from stages.train_embeddings.stage import make_options, train_embeddings
from stages.tune.options import Flags, TuneOptions

# The step of a trial that only measures the rate.
PROBE = "probe"
DEFAULTS = "defaults"
OUT_OF_TIME = "the time ran out"
_STORED = """index number step on_core eligible flags init settings value error warnings
    edges_per_second train_seconds validation_seconds seconds elapsed"""
# Edges times candidates in the validation of a trial: a few seconds of two cores.
_VALIDATION_SCORES = 2 * 10**9


class _OutOfTimeError(GembError):
    pass


@dataclass
class Trial:
    """`index` and `init`, the trial that it started from, are places in `Trials.done`.

    `number` is for users, and skips the probes. `elapsed` is the search's clock at its end.
    An `eligible` one may become the result.
    """

    index: int
    number: int
    step: str
    on_core: bool
    eligible: bool
    flags: Flags
    init: int | None
    settings: dict[str, Any]
    value: float | None = None
    error: str | None = None
    warnings: tuple[str, ...] = ()
    edges_per_second: float = 0.0
    train_seconds: float = 0.0
    validation_seconds: float = 0.0
    seconds: float = 0.0
    elapsed: float = 0.0

    @property
    def is_of_another_family(self) -> bool:
        """Such a trial has no epochs and no rate."""
        return FAMILIES.get(self.flags.get("model", ""), "table") != "table"

    @property
    def score(self) -> float:
        return -math.inf if self.value is None else self.value


class _TrialProgress(PartProgress):
    """Ends a trial that outlasts the search."""

    def __init__(self, parent: Progress, task: str, deadline: float) -> None:
        super().__init__(parent, task)
        self._deadline = deadline

    def advance(self, task: str, done: int, total: int | None, unit: str) -> None:
        if time.monotonic() > self._deadline:
            raise _OutOfTimeError(OUT_OF_TIME)
        super().advance(task, done, total, unit)


class Trials:
    def __init__(
        self, folder: Path, key: str, graph: Graph, metric: str, options: TuneOptions, job: Job
    ) -> None:
        """`key` tells this search from others that were begun in `folder`."""
        self.folder, self.graph, self.metric = folder, graph, metric
        self.done: list[Trial] = []
        self._key, self._options, self._job = key, options, job
        self._protocols: dict[Path, Protocol] = {}
        self._recorded = self._open_folder()
        if self._recorded:
            job.progress.note(f"going on from the trials in {folder}")
        self._started = time.monotonic() - (self._recorded[-1].elapsed if self._recorded else 0)

    @property
    def elapsed(self) -> float:
        return self.done[-1].elapsed if self.done else 0.0

    @property
    def left(self) -> float:
        return self._options.max_time - self.elapsed

    @property
    def has_work(self) -> bool:
        return any(
            each.value is not None and each.step != PROBE for each in self.done + self._recorded
        )

    @property
    def best(self) -> Trial | None:
        """The earliest, if several tie."""
        eligible = [trial for trial in self.done if trial.eligible and trial.value is not None]
        return max(eligible, key=lambda trial: trial.score, default=None)

    def protocol(self, graph: Graph) -> Protocol:
        """All trials on the graph, or on its core, are measured alike, and so can be compared."""
        if graph.path not in self._protocols:
            question = Question.of(graph, self._options.relation, self._options.direction)
            edges = max(FEWEST_EDGES, _VALIDATION_SCORES // question.most_candidates(graph))
            self._protocols[graph.path] = Protocol.choose(
                graph, "valid", "full", most_edges=edges, question=question
            )
        return self._protocols[graph.path]

    def path_of(self, trial: Trial) -> Path:
        return self.folder / f"trial-{trial.index}"

    def run(
        self,
        step: str,
        flags: Flags,
        graph: Graph,
        init: Trial | None = None,
        counted_seconds: float = math.inf,
    ) -> Trial:
        """The clock counts at most `counted_seconds` of it."""
        flags = {name: value for name, value in flags.items() if value is not None}
        on_core = graph != self.graph
        if replayed := self._replay(step, flags, on_core):
            return replayed
        number = 1 + max((each.number for each in self.done if each.step != PROBE), default=0)
        eligible, start = not on_core and step != PROBE, init.index if init else None
        trial = Trial(len(self.done), number, step, on_core, eligible, flags, start, {})
        started = time.monotonic()
        try:
            self._train_and_measure(trial, graph, init)
        except (DivergedError, UnsuitedError, _OutOfTimeError) as error:
            # Any other failure, like a full disk, says nothing of the settings, and ends the run.
            trial.error = str(error)
        wall = time.monotonic() - started
        # A trial that went on from a checkpoint has also used the time before it.
        trial.seconds = max(wall, trial.train_seconds + trial.validation_seconds)
        self._started += wall - min(trial.seconds, counted_seconds)
        trial.elapsed = time.monotonic() - self._started
        self.done.append(trial)
        self._save()
        if step != PROBE:
            outcome = trial.error or f"{self.metric} {trial.value:.4f}"
            shown = " ".join(f"{name}={value}" for name, value in flags.items())
            self._job.progress.note(f"trial {number}, {step}: {shown or 'no flags'}: {outcome}")
        return trial

    def catch_up(self) -> None:
        """Count all recorded trials as done, also where the search now takes another way."""
        self.done += self._recorded[len(self.done) :]

    def _replay(self, step: str, flags: Flags, on_core: bool) -> Trial | None:
        if len(self.done) < len(self._recorded):
            recorded = self._recorded[len(self.done)]
            if (recorded.step, recorded.flags, recorded.on_core) == (step, flags, on_core):
                self.done.append(recorded)
                return recorded
            self.catch_up()
        return None

    def _train_and_measure(self, trial: Trial, graph: Graph, init: Trial | None) -> None:
        options, path = self._options, self.path_of(trial)
        # A trial with its own limit ends by itself. The defaults are the floor, so always finish.
        has_no_deadline = "max_time" in trial.flags or trial.step == DEFAULTS
        deadline = math.inf if has_no_deadline else self._started + options.max_time
        progress = _TrialProgress(self._job.progress, f"trial {trial.number}", deadline)
        job = replace(self._job, force=False, progress=progress)
        has_device = options.device != "auto" and not trial.is_of_another_family
        given = {
            "seed": options.seed,
            "device": options.device if has_device else None,
            "init": init and self.path_of(init),
        }
        result = train_embeddings(graph.path, path, make_options(trial.flags | given), job)
        trial.settings, trial.warnings = result["settings"], tuple(result["warnings"])
        trial.edges_per_second = result.get("edges_per_second", 0.0)
        trial.train_seconds = result["train_seconds"]
        started, protocol = time.monotonic(), self.protocol(graph)
        with open_team(job.threads) as team:
            trial.value = validate(
                Model.open(path), graph, self.metric, team, job.memory, protocol, job.temp_dir
            )
        trial.validation_seconds = time.monotonic() - started

    def _save(self) -> None:
        """Write the journal, and delete every trial's model but the best."""
        trials = [spell_out(trial, _STORED) for trial in self.done]
        journal = {"key": self._key, "memory": self._job.memory, "trials": trials}
        write_journal(self.folder, journal)
        best = self.best
        for trial in self.done:
            if trial is not best:
                delete_artifact(self.path_of(trial))

    def _open_folder(self) -> list[Trial]:
        """The trials that this search has had."""
        journal = resume_search(self.folder, self._key, self._job)
        trials = [Trial(**each) for each in journal.get("trials", [])]
        if journal.get("memory") != self._job.memory:
            # It may fit now. As a probe it keeps its place, and counts for nothing.
            trials = [
                replace(each, step=PROBE, flags={}) if each.error else each for each in trials
            ]
        return trials
