"""`gemb evaluate`: score a MODEL or a FIT, and hold the result to its floors."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from stages.core.fitting.data.source import Data
from stages.core.fitting.scored import is_fit
from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.graph.origin import own_graph
from stages.core.graph.seen import check_unfitted, check_unseen
from stages.core.runtime.errors import GateError
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.options import refuse
from stages.core.scores.held_out import SAMPLE_EDGES, Protocol
from stages.core.scores.question import Question
from stages.core.scores.validation import top_of
from stages.evaluate.classes import evaluate_classes
from stages.evaluate.fits import evaluate_fit
from stages.evaluate.gates import Baseline, Floor, method
from stages.evaluate.links import evaluate_links, measure_links
from stages.evaluate.options import EvaluateOptions


class _Inputs(NamedTuple):
    path: Path
    graph: Path | None
    data: Path | None
    labels: Path | None


def evaluate(
    path: Path,
    graph: Path | None,
    data: Path | None,
    labels: Path | None,
    out: Path | None,
    options: EvaluateOptions,
    job: Job,
) -> Summary:
    """A result below a floor is raised, inside a `GateError`."""
    floors, baseline = [Floor.parse(text) for text in options.floors], None
    if options.baseline:
        baseline = Baseline.open(options.baseline, options.metric, options.max_drop, job.progress)
    inputs = _Inputs(path, graph, data, labels)
    summary = _measure(inputs, out, options, job)
    if summary.get("reused") and any(floor.metric not in summary for floor in floors):
        # The stored result lacks a metric that a new one may have.
        summary = _measure(inputs, out, options, replace(job, force=True))
    faults = [floor.fault(summary) for floor in floors]
    if baseline:
        comparable = _comparable(summary, baseline, inputs, options, job)
        faults.append(baseline.floor.fault(comparable))
        metric = baseline.floor.metric
        summary["baseline"] = {
            "metric": metric,
            "earlier": baseline.report.summary[metric],
            "now": comparable[metric],
        }
    if fault := next(filter(None, faults), None):
        raise GateError(fault, job.result(summary))
    return job.result(summary)


def _measure(inputs: _Inputs, out: Path | None, options: EvaluateOptions, job: Job) -> Summary:
    (path, graph, data, labels), ranking = inputs, options.ranking
    refused = ranking.given("candidates relation direction repeats") | options.given("per_relation")
    unused = ranking.given("protocol seed top")
    if is_fit(path, data, labels) and data:
        refuse("a FIT", graph=graph, **refused)
        job.progress.no_effect("on a FIT", **unused)
        summary = evaluate_fit(
            path,
            Data(data, labels, options.index_base, options.data_format),
            ranking.split,
            out,
            job,
        )
        if summary["split"] == "all":
            job.progress.no_effect("on data without splits", **ranking.given("split"))
        return summary
    if (model := Model.open(path)).target:
        job.progress.no_effect("on a model of labels", **refused, **unused)
        return evaluate_classes(model, graph, ranking.split, out, job)
    job.progress.no_effect("on edges", per_class=options.per_class)
    return evaluate_links(model, _graph_of(model, graph), out, ranking, job)


def _graph_of(model: Model, given: Path | None) -> Graph:
    return Graph.open(given) if given else own_graph(model, "for the held-out edges")


def _comparable(
    summary: Summary, baseline: Baseline, inputs: _Inputs, options: EvaluateOptions, job: Job
) -> Summary:
    """The result by the baseline's method, which may take a second measurement."""
    earlier, path, metric = baseline.report.summary, baseline.report.path, baseline.floor.metric
    baseline.check_question(summary)
    wanted, used = method(earlier, baseline.seed), method(summary, options.ranking.seed)
    if wanted == used and metric in summary:
        return summary
    if wanted != used:
        if "all" in (earlier["split"], summary["split"]):
            job.progress.warn(f"{path} was measured on {wanted}, and this result on {used}")
            return summary
        job.progress.note(
            f"{path} was measured on {wanted}, and this result on {used}: for the comparison, "
            "it is measured again as the baseline was"
        )
    if "protocol" not in earlier:
        split = options.ranking.split if wanted == used else earlier["split"]
        ranking = replace(options.ranking, split=split)
        return _measure(inputs, None, replace(options, ranking=ranking), job)
    model = Model.open(inputs.path)
    graph = _graph_of(model, inputs.graph)
    check_unseen(model, graph, earlier["split"])
    check_unfitted(model, graph, earlier["split"])
    protocol = Protocol.choose(
        graph,
        earlier["split"],
        # One that left edges out is matched in the same time.
        "auto"
        if earlier["protocol"] == "full" and earlier.get("edges_not_ranked")
        else earlier["protocol"],
        earlier["candidates"],
        baseline.seed,
        most_edges=max(SAMPLE_EDGES, earlier["edges"]),
        question=Question.of(graph, options.ranking.relation, options.ranking.direction),
        repeats=earlier.get("repeats", False),
    )
    top = top_of(metric) or options.ranking.top
    return measure_links(model, graph, protocol, top, job)
