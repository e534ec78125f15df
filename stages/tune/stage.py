"""`gemb tune`: search, and keep the best trial as an ordinary MODEL."""

import shlex
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from stages.core.graph.graph import Graph
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.options import flag_of
from stages.core.scores.question import Question
from stages.core.scores.validation import check_metric, default_metric
from stages.core.storage.artifact import Artifact, digest_of
from stages.core.storage.fields import Identity
from stages.core.storage.store import Output, open_output
from stages.train_embeddings.table.options import ALL_NEGATIVES
from stages.tune.options import TUNABLE, TuneOptions
from stages.tune.search import Search
from stages.tune.trials import PROBE, Trial, Trials

# Inside the output, and unlike its work folder kept from one run to the next.
TRIALS_FOLDER = ".trials"
_STORED_OPTIONS = "max_time metric tries device seed relation direction"


def tune(graph_path: Path, out: Path, options: TuneOptions, job: Job) -> Summary:
    graph = Graph.open(graph_path)
    question = Question.of(graph, options.relation, options.direction)
    job.progress.no_effect("on undirected edges", direction=options.direction != question.direction)
    metric = options.metric or default_metric(graph, question)
    check_metric(metric, graph, question)
    own = Identity.of(options, _STORED_OPTIONS, memory=job.memory_flag)
    identity = Identity({"tune": own.values}, {"tune": own.defaults | {"max_time": None}})
    inputs, folder = {"graph": graph.artifact.fingerprint}, out / TRIALS_FOLDER
    with open_output(out, "model", identity, inputs, job) as output:
        if not (summary := output.reuse()):
            trials = Trials(folder, _journal_key(own, inputs), graph, metric, options, job)
            try:
                Search(trials, options, job).run()
                best = _choose(trials, job)
            except InputError:
                shutil.rmtree(folder)
                raise
            model = Artifact.open(trials.path_of(best), "model")
            # With the trial's options too, `train-embeddings` takes the model for its own.
            identity.values.update(model.manifest["options"])
            command = _command(best, trials, out, options, job)
            summary = _keep(model, best, command, trials, output)
        shutil.rmtree(folder, ignore_errors=True)
        return summary


def _journal_key(own: Identity, inputs: dict[str, str]) -> str:
    """A search for all edges keeps the key that it had before a question could be asked."""
    idle = [name for name in ("relation", "direction") if own.values[name] == own.defaults[name]]
    return digest_of([{name: own.values[name] for name in own.values if name not in idle}, inputs])


def _choose(trials: Trials, job: Job) -> Trial:
    failed = [trial for trial in trials.done if trial.error and trial.step != PROBE]
    if not (best := trials.best):
        raise InputError(f"no trial gave a model: {failed[-1].error}")
    if failed:
        first = failed[0]
        job.progress.warn(f"{len(failed)} trial(s) failed, such as {first.number}: {first.error}")
    for warning in best.warnings:
        job.progress.warn(warning)
    return best


def _keep(model: Artifact, best: Trial, command: str, trials: Trials, output: Output) -> Summary:
    rows = [_row(trial, trials.metric) for trial in trials.done if trial.step != PROBE]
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
    return output.commit(files, model.meta, summary)


def _settings(trial: Trial) -> Summary:
    """A trial that failed has only its flags."""
    return {name: (trial.flags | trial.settings).get(name) for name in TUNABLE}


def _row(trial: Trial, metric: str) -> Summary:
    return {
        "trial": trial.number,
        "step": trial.step,
        "graph": "core" if trial.on_core else "whole",
        **_settings(trial),
        metric: trial.value,
        "seconds": round(trial.seconds, 1),
    }


def _command(trial: Trial, trials: Trials, out: Path, options: TuneOptions, job: Job) -> str:
    """For a shell. It has any --memory, since the exact vectors depend on that."""
    flags = dict(trial.flags)
    if flags.get("negatives") == ALL_NEGATIVES:
        flags["negatives"] = "all"
    if "max_time" in flags:
        flags["max_time"] = f"{flags['max_time']}s"
    if options.device != "auto":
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
