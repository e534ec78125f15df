"""Training and measuring one trial at a time, with a journal from which a search resumes.

A search decides only by the trials that it has had and by `Trials.left`. Both are in the journal,
so after a kill it comes to the same trial again, which goes on from its own checkpoint.
"""

import json
import math
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.runtime.errors import GembError, StoppedError
from stages.core.runtime.job import Job, Progress
from stages.core.runtime.threads import open_team
from stages.core.scores.held_out import Protocol
from stages.core.scores.question import Question
from stages.core.scores.validation import validate
from stages.core.storage.drafts import replace_file
from stages.core.storage.fields import spell_out
from stages.train_embeddings.stage import make_options, train_embeddings
from stages.tune.options import Flags, TuneOptions

# The step of a trial that only measures the rate.
PROBE = "probe"
# The step, and the model, of the one trial that has no epochs and no rate.
SPECTRAL = "spectral"
_JOURNAL = "trials.json"
_STORED = """index number step on_core eligible flags init settings value error warnings
    edges_per_second train_seconds validation_seconds seconds elapsed"""
# Edges times candidates in the validation of a short trial: a few seconds of two cores.
_VALIDATION_SCORES = 10**9
_MIN_VALIDATION_EDGES = 1000
_SAMPLED_VALIDATION_EDGES = 25_000
# A trial that may become the result is measured on this many times the edges.
_CLOSER_LOOK = 4


@dataclass
class Trial:
    """`index` and `init`, the trial that it started from, are places in `Trials.done`.

    `number` is for users, and skips the probes. `elapsed` is the search's clock at its end.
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
    def score(self) -> float:
        return -math.inf if self.value is None else self.value


def _validation_protocol(graph: Graph, question: Question, eligible: bool) -> Protocol:
    name, edges = "full", _VALIDATION_SCORES // question.most_candidates(graph)
    if edges < _MIN_VALIDATION_EDGES:
        name, edges = "sampled", _SAMPLED_VALIDATION_EDGES
    edges *= _CLOSER_LOOK if eligible else 1
    return Protocol.choose(graph, "valid", name, most_edges=edges, question=question)


class _TrialProgress(Progress):
    """Shows a trial's advance as the search's own, and ends a trial that outlasts the search."""

    def __init__(self, parent: Progress, task: str, deadline: float) -> None:
        super().__init__()
        self._parent, self._task, self._deadline = parent, task, deadline

    def advance(self, task: str, done: int, total: int | None, unit: str) -> None:
        if time.monotonic() > self._deadline:
            raise GembError("the time ran out")
        self._parent.advance(f"{self._task}: {task}", done, total, unit)


class Trials:
    def __init__(
        self, folder: Path, key: str, graph: Graph, metric: str, options: TuneOptions, job: Job
    ) -> None:
        """`key` tells this search from others that were begun in `folder`."""
        self.folder, self.graph, self.metric = folder, graph, metric
        self.done: list[Trial] = []
        self._key, self._options, self._job = key, options, job
        self._protocols: dict[Path, dict[bool, Protocol]] = {}
        self._recorded = [] if job.force else self._read_journal()
        if self._recorded:
            job.progress.note(f"going on from the trials in {folder}")
        else:
            shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(exist_ok=True)
        self._started = time.monotonic() - (self._recorded[-1].elapsed if self._recorded else 0)

    @property
    def elapsed(self) -> float:
        return self.done[-1].elapsed if self.done else 0.0

    @property
    def left(self) -> float:
        return self._options.max_time - self.elapsed

    @property
    def best(self) -> Trial | None:
        """The earliest, if several tie."""
        eligible = [trial for trial in self.done if trial.eligible and trial.value is not None]
        return max(eligible, key=lambda trial: trial.score, default=None)

    def protocols(self, graph: Graph) -> dict[bool, Protocol]:
        """How a trial on the graph, or on its core, is measured, by whether it is eligible."""
        if graph.path not in self._protocols:
            question = Question.of(graph, self._options.relation, self._options.direction)
            self._protocols[graph.path] = {
                eligible: _validation_protocol(graph, question, eligible)
                for eligible in (False, True)
            }
        return self._protocols[graph.path]

    def path_of(self, trial: Trial) -> Path:
        return self.folder / f"trial-{trial.index}"

    def run(
        self,
        step: str,
        flags: Flags,
        graph: Graph,
        eligible: bool = False,
        init: Trial | None = None,
        counted_seconds: float = math.inf,
    ) -> Trial:
        """The clock counts at most `counted_seconds` of it."""
        index = len(self.done)
        if index < len(self._recorded):
            self.done.append(self._recorded[index])
            return self.done[-1]
        number = 1 + sum(each.step != PROBE for each in self.done)
        flags = {name: value for name, value in flags.items() if value is not None}
        start = init.index if init else None
        trial = Trial(index, number, step, graph != self.graph, eligible, flags, start, {})
        started = time.monotonic()
        try:
            self._train_and_measure(trial, graph, init)
        except StoppedError:
            raise
        except GembError as error:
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

    def _train_and_measure(self, trial: Trial, graph: Graph, init: Trial | None) -> None:
        options, path = self._options, self.path_of(trial)
        # A trial with its own limit ends by itself, with a usable model.
        deadline = math.inf if "max_time" in trial.flags else self._started + options.max_time
        progress = _TrialProgress(self._job.progress, f"trial {trial.number}", deadline)
        job = replace(self._job, force=False, progress=progress)
        given = {
            "seed": options.seed,
            "device": None if options.device == "auto" else options.device,
            "init": init and self.path_of(init),
        }
        result = train_embeddings(
            graph.path, path, make_options(trial.flags | given, progress), job
        )
        trial.settings, trial.warnings = result["settings"], tuple(result["warnings"])
        trial.edges_per_second = result.get("edges_per_second", 0.0)
        trial.train_seconds = result["train_seconds"]
        started, protocol = time.monotonic(), self.protocols(graph)[trial.eligible]
        with open_team(job.threads) as team:
            trial.value = validate(Model.open(path), graph, self.metric, team, job.memory, protocol)
        trial.validation_seconds = time.monotonic() - started

    def _save(self) -> None:
        """Then only the best model is still needed."""
        journal = {"key": self._key, "trials": [spell_out(trial, _STORED) for trial in self.done]}
        with replace_file(self.folder / _JOURNAL) as draft:
            draft.write_text(json.dumps(journal))
        best = self.best
        for trial in self.done:
            if trial is not best:
                shutil.rmtree(self.path_of(trial), ignore_errors=True)

    def _read_journal(self) -> list[Trial]:
        with suppress(FileNotFoundError, ValueError):
            journal = json.loads((self.folder / _JOURNAL).read_text())
            if journal["key"] == self._key:
                return [Trial(**each) for each in journal["trials"]]
            self._job.progress.note(
                "the earlier trials had other inputs or options: starting again"
            )
        return []
