"""`gemb tune`: search, and keep the best trial as an ordinary MODEL."""

import shlex
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from stages.core.graph.graph import Graph
from stages.core.graph.origin import place_of
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.options import flag_of
from stages.core.scores.question import Question
from stages.core.scores.validation import check_metric, default_metric
from stages.core.storage.artifact import Artifact, digest_of
from stages.core.storage.fields import Identity
from stages.core.storage.searches import TRIALS, delete_search
from stages.core.storage.store import Output, open_output
from stages.families.common.earlier_run import IDLE_OPTIONS
from stages.families.table.options import ALL_NEGATIVES
from stages.tune.options import TUNABLE, TuneOptions
from stages.tune.search import Search
from stages.tune.trials import OUT_OF_TIME, PROBE, Trial, Trials


def tune(graph_path: Path, out: Path, options: TuneOptions, job: Job) -> Summary:
    graph = Graph.open(graph_path)
    question = Question.of(graph, options.relation, options.direction)
    job.progress.no_effect("on undirected edges", direction=options.direction != question.direction)
    metric = options.metric or default_metric(graph, question)
    check_metric(metric, graph, question)
    own = Identity.of(options, memory=job.memory_flag)
    identity = Identity({"tune": own.values}, {"tune": own.defaults})
    inputs, folder = {"graph": graph.artifact.fingerprint}, out / TRIALS
    with open_output(out, "model", identity, inputs, job) as output:
        if not (summary := output.reuse(partial(_is_same, output, own))):
            trials = Trials(folder, _journal_key(own, inputs), graph, metric, options, job)
            try:
                Search(trials, options, job).run()
                best = _choose(trials, options, job)
            except InputError:
                if not trials.has_work:
                    delete_search(folder)
                raise
            model = Artifact.open(trials.path_of(best), "model")
            # With the trial's options too, `train-embeddings` takes the model for its own.
            identity.values.update(model.manifest["options"])
            command = _command(best, trials, out, options, job)
            summary = _keep(model, best, command, trials, output)
            delete_search(folder)
        return summary


def _is_same(output: Output, own: Identity, earlier: Artifact) -> bool:
    """`--memory` counts only where a trial failed, perhaps for lack of it."""
    stored = earlier.manifest["options"].get("tune")
    if not stored or not output.matches(earlier, ("tune",)):
        return False
    rows, metric = earlier.summary["trials"], earlier.summary["metric"]
    has_failure = any(row[metric] is None and row.get(f"core_{metric}") is None for row in rows)
    return own.matches(stored, ("device",) if has_failure else IDLE_OPTIONS)


def _journal_key(own: Identity, inputs: dict[str, str]) -> str:
    """A search for all edges keeps the key that it had before a question could be asked."""
    idle = [name for name in ("relation", "direction") if own.values[name] == own.defaults[name]]
    values = own.values | {name: own.defaults.get(name) for name in IDLE_OPTIONS}
    return digest_of([{name: values[name] for name in values if name not in idle}, inputs])


def _choose(trials: Trials, options: TuneOptions, job: Job) -> Trial:
    failed = [trial for trial in trials.done if trial.error and trial.step != PROBE]
    if not (best := trials.best):
        raise InputError(f"no trial gave a model: {failed[-1].error}")
    # The search's own steps may well go too far. The user's values were meant to be compared.
    if options.tries and (failed := [each for each in failed if each.error != OUT_OF_TIME]):
        first = failed[0]
        job.progress.warn(f"{len(failed)} trial(s) failed, such as {first.number}: {first.error}")
    for warning in best.warnings:
        job.progress.warn(warning)
    return best


def _keep(model: Artifact, best: Trial, command: str, trials: Trials, output: Output) -> Summary:
    shown = [trial for trial in trials.done if trial.step != PROBE]
    has_core = any(trial.on_core for trial in shown)
    rows = [_row(trial, trials.metric, has_core) for trial in shown]
    # The times stay out of the file, so that equal searches give equal files.
    table = pa.Table.from_pylist(rows).drop_columns("seconds")
    with (output.work / "trials.parquet").open("wb") as stream:
        pq.write_table(table, stream)
    files = {key: output.stage_copy(model, key) for key in model.files}
    files["trials"] = output.stage("trials.parquet")
    summary = {
        **model.summary,
        "metric": trials.metric,
        "best": {
            "trial": best.number,
            trials.metric: best.value,
            "settings": {
                name: value for name, value in _settings(best).items() if value is not None
            },
        },
        "command": command,
        "tune_seconds": trials.elapsed,
        "trials": rows,
    }
    origin = model.meta["graph"] | place_of(trials.graph.path, output.path)
    return output.commit(files, model.meta | {"graph": origin}, summary)


def _settings(trial: Trial) -> Summary:
    """A trial that failed has only its flags."""
    return {name: (trial.flags | trial.settings).get(name) for name in TUNABLE}


def _row(trial: Trial, metric: str, has_core: bool) -> Summary:
    """A core's score is of other edges among fewer nodes, so it has a column of its own."""
    values = {metric: None, **({f"core_{metric}": None} if has_core else {})}
    return {
        "trial": trial.number,
        "step": trial.step,
        "graph": "core" if trial.on_core else "whole",
        **_settings(trial),
        **values,
        f"core_{metric}" if trial.on_core else metric: trial.value,
        "seconds": round(trial.seconds, 1),
    }


def _command(trial: Trial, trials: Trials, out: Path, options: TuneOptions, job: Job) -> str:
    """The shell command that repeats a trial. It has any --memory, on which the vectors depend."""
    flags = dict(trial.flags)
    if flags.get("negatives") == ALL_NEGATIVES:
        flags["negatives"] = "all"
    if "max_time" in flags:
        flags["max_time"] = f"{flags['max_time']}s"
    if options.device != "auto" and not trial.is_of_another_family:
        flags["device"] = options.device
    if job.memory_flag:
        flags["memory"] = f"{job.memory_flag / 2**20:f}".rstrip("0").rstrip(".") + "M"
    if options.seed:
        flags["seed"] = options.seed
    before = ""
    if trial.init is not None:
        flags["init"] = Path(f"{out}-rough")
        before = _command(trials.done[trial.init], trials, flags["init"], options, job) + " && "
    words = ["gemb", "train-embeddings", str(trials.graph.path)]
    for name, value in (flags | {"out": out}).items():
        words += [flag_of(name), str(value)]
    return before + shlex.join(words)
