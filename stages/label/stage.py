"""`gemb label`: train the models that the routes need, search, and keep the best route."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.graph.stored_features import StoredFeatures
from stages.core.runtime.errors import clip_all
from stages.core.runtime.job import Job, PartProgress, Summary
from stages.core.runtime.mpi.group import ALONE, Launch, ProcessGroup
from stages.core.runtime.threads import open_team
from stages.core.runtime.units import format_size
from stages.core.sampling.options import DEFAULT_BATCH_SIZE
from stages.core.sampling.requests import FEW_LABELS
from stages.core.scores.label_validation import Judge
from stages.core.storage.artifact import digest_of
from stages.core.storage.fields import Identity
from stages.core.storage.searches import TRIALS, delete_search, resume_search, write_journal
from stages.core.storage.store import Output, open_output
from stages.core.tables.output import TABLE_SUFFIXES, check_suffix
from stages.families.common.passes.moments import unit_rows
from stages.families.common.propagation.workspace import Table, open_workspace
from stages.families.label.design import Design
from stages.families.label.encoder import Encoder
from stages.families.label.inputs import Inputs
from stages.families.label.links import Links
from stages.families.spectral.sides import has_direction
from stages.label.folds import Folds
from stages.label.linear import Fitter
from stages.label.options import LabelOptions
from stages.label.routes import Route, SageRoute, fitted_route, names_of_routes, reads_spectral
from stages.label.search import Choice, Search
from stages.label.writing import write_model
from stages.predict.labels import predict_classes
from stages.predict.options import PredictOptions
from stages.train_embeddings.stage import make_options, train_embeddings

_SAGE_DIM = 64
_SAGE_STEPS_FOR_FEW_LABELS, _SAGE_STEPS = 60, 150


def label(
    graph_path: Path,
    out: Path,
    to: Path | None,
    options: LabelOptions,
    job: Job,
    group: ProcessGroup | Launch = ALONE,
) -> Summary:
    """Only rank 0's summary says anything. The other ranks take part in the linear fits."""
    if isinstance(group, ProcessGroup) and not group.leads:
        Fitter(out, group, job).follow()
    if to:
        check_suffix(to, TABLE_SUFFIXES)
    graph, identity = Graph.open(graph_path), Identity.of(options, model="label")
    folds = Folds.of(graph, options.kind, options.seed, job.memory)
    folds.check_unseen(graph)
    judge = Judge.of(folds.target, options.metric, folds.train.values, folds.values)
    names, inputs = names_of_routes(graph, folds, options), {"graph": graph.artifact.fingerprint}
    with open_output(out, "model", identity, inputs, job) as output:
        summary = output.reuse()
        if not summary and isinstance(group, ProcessGroup):
            run = _Run(graph, folds, options, output, digest_of([identity.values, inputs]), job)
            summary = run.train(names, judge, Fitter(output.work, group, job))
            delete_search(out / TRIALS)
    if not summary:
        assert isinstance(group, Launch)
        # The lock is free again, for the new rank 0.
        return group.start()
    if to:
        summary |= {"rows": predict_classes(out, to, PredictOptions(), job)["rows"], "to": str(to)}
    return job.result(summary)


class _Run:
    """The spectral model and GraphSAGE are trials with checkpoints, which outlast a crash."""

    def __init__(
        self, graph: Graph, folds: Folds, options: LabelOptions, output: Output, key: str, job: Job
    ) -> None:
        self._graph, self._folds, self._options = graph, folds, options
        self._output, self._key, self._job = output, key, job
        self._started, self._models = time.monotonic(), dict[str, Model]()
        resume_search(output.path / TRIALS, key, job)

    def train(self, names: list[str], judge: Judge, fitter: Fitter) -> Summary:
        graph, folds, job, output = self._graph, self._folds, self._job, self._output
        target, features, seed = folds.target, StoredFeatures.of(graph), self._options.seed
        with open_team(job.threads) as team:
            encoder = Encoder.fit(features, seed, team) if features else None
        design = Design.of(graph, has_direction(graph), encoder, target, folds.train)
        nodes, more_floats = graph.layout.nodes, _SAGE_DIM * ("sage" in names)
        plan = design.plan(nodes, graph.edge_count("train"), target, more_floats, job.memory // 2)
        stored_bytes = 4 * nodes * (target.width + 3 * design.spectral)
        output.check_disk_space(stored_bytes, "raise --memory", plan.scratch_bytes)
        where = (
            "in memory" if plan.resident else f"through {format_size(plan.scratch_bytes)} of disk"
        )
        job.progress.note(
            f"plan: {', '.join(names)} on {len(folds.train.nodes)} labels ({target.kind}), "
            f"{where}, compared by {judge.metric} on {len(folds.values)} ({folds.method})"
        )
        if reads_spectral(names, design):
            self._trial(
                "spectral", dim=design.spectral, ignore_direction=True, ignore_relations=True
            )
        routes = {name: self._route(name, design, fitter) for name in names}
        sources: dict[str, Callable[[Inputs], Table]] = {
            name: partial(_vectors, model) for name, model in self._models.items()
        }
        if features and encoder:
            sources["features"] = partial(_encoded, features, encoder)
        with (
            open_team(job.threads) as team,
            open_workspace(nodes, plan, team, output.scratch) as space,
        ):
            inputs = Inputs(design, target, Links(graph, job), space, sources, job.progress)
            choice = Search(inputs, folds, judge, job.progress).run(routes)
            summary, network = self._summary(choice, judge, routes), self._models.get("sage")
            return write_model(graph, choice, inputs, encoder, network, output, summary)

    def _route(self, name: str, design: Design, fitter: Fitter) -> Route:
        options, labels = self._options, len(self._folds.train.nodes)
        if name != "sage":
            return fitted_route(name, self._graph, design, self._folds, fitter, options.seed)
        # A set length keeps it brief, and its validation figure free of the luck of a best epoch.
        steps = _SAGE_STEPS_FOR_FEW_LABELS if labels < FEW_LABELS else _SAGE_STEPS
        epochs = max(1, round(steps / -(-labels // DEFAULT_BATCH_SIZE)))
        kinds = {"classes": options.classes, "numbers": options.numbers}
        model = self._trial("sage", dim=_SAGE_DIM, epochs=epochs, device="cpu", **kinds)
        return SageRoute(model, labels)

    def _trial(self, model: str, **flags: Any) -> Model:
        folder, job = self._output.path / TRIALS, self._job
        options = make_options({"model": model, "seed": self._options.seed, **flags})
        self._write_journal()
        try:
            own_job = replace(job, progress=PartProgress(job.progress, model))
            train_embeddings(self._graph.path, folder / f"trial-{model}", options, own_job)
        finally:
            self._write_journal()
        self._models[model] = Model.open(folder / f"trial-{model}")
        return self._models[model]

    def _write_journal(self) -> None:
        trials = [{"elapsed": time.monotonic() - self._started}]
        write_journal(self._output.path / TRIALS, {"key": self._key, "trials": trials})

    def _summary(self, choice: Choice, judge: Judge, routes: dict[str, Route]) -> Summary:
        folds, progress, labels = self._folds, self._job.progress, len(self._folds.train.nodes)
        fitted = min(labels, *(routes[name].most_rows for name in choice.labeller.members))
        if fitted < labels:
            progress.note(f"the route was fitted on about {fitted} of the {labels} training labels")
        if lone := folds.lone_classes:
            progress.note(
                f"{clip_all(lone)} each have one training node: label more, or merge them"
            )
        guess = np.tile(judge.usual, (len(folds.values), 1))
        baseline, kept = judge.verdict(guess, folds.values), choice.verdicts[choice.route]
        if kept.merit <= baseline.merit:
            progress.warn(
                f"no route has a better validation {judge.metric} than one answer for all nodes: "
                "add features or labels or, if classes are rare, give --metric log_loss"
            )
        return {
            "task": folds.target.kind,
            **({"classes": folds.target.classes} if folds.target.classes else {}),
            **({"classes_of_one_node": lone} if lone else {}),
            "route": choice.route,
            "members": list(choice.labeller.members),
            "metric": judge.metric,
            f"valid_{judge.metric}": kept.figure,
            "routes": {name: each.figure for name, each in choice.verdicts.items()},
            "baseline": baseline.figure,
            "validation": folds.method,
            "labels": {"train": labels, "fitted": fitted, "valid": len(folds.values)},
            "train_seconds": time.monotonic() - self._started,
        }


def _encoded(features: StoredFeatures, encoder: Encoder, inputs: Inputs) -> Table:
    def rows_of(block: slice) -> np.ndarray:
        return encoder.encode(features.read(block.start, block.stop))

    return inputs.space.filled(encoder.width, rows_of)


def _vectors(model: Model, inputs: Inputs) -> Table:
    """A spectral vector's length says only how popular its node is."""

    def rows_of(block: slice) -> np.ndarray:
        rows = model.read(block.start, block.stop)
        return rows if model.is_network else unit_rows(rows)

    return inputs.space.filled(model.dim, rows_of)
