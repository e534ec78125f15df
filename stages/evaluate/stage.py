"""`gemb evaluate`: score a MODEL or a FIT, and hold the result to its floors."""

from dataclasses import dataclass, field
from pathlib import Path

from stages.core.fitting.data.source import Data
from stages.core.fitting.scored import is_fit
from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.options import Options, refuse, within
from stages.evaluate.classes import evaluate_classes
from stages.evaluate.fits import evaluate_fit
from stages.evaluate.links import RankingOptions, evaluate_links
from stages.evaluate.report import baseline_floor, check_floors, parse_floors


@dataclass(frozen=True)
class EvaluateOptions(Options):
    ranking: RankingOptions = field(default_factory=RankingOptions)
    per_relation: bool = False
    floors: tuple[str, ...] = ()
    baseline: Path | None = None
    max_drop: float | None = within(None, 0, 1)


def evaluate(
    path: Path,
    graph: Path | None,
    data: Path | None,
    labels: Path | None,
    out: Path | None,
    options: EvaluateOptions,
    job: Job,
) -> Summary:
    """A result below a floor is raised, inside a `FailedGateError`."""
    ranking, floors = options.ranking, parse_floors(options.floors)
    if options.baseline:
        floors.append(baseline_floor(options.baseline, options.max_drop))
    else:
        job.progress.no_effect("without --baseline", max_drop=options.max_drop)
    if not out:
        job.progress.no_effect("without --out", force=job.force)
    for_edges = {"candidates": ranking.candidates, "per_relation": options.per_relation}
    sampling = {"protocol": ranking.protocol != "auto", "seed": ranking.seed != 0}
    if is_fit(path, data, labels) and data:
        refuse("a FIT", graph=graph, **for_edges)
        job.progress.no_effect("on a FIT", **sampling)
        summary = evaluate_fit(path, Data(data, labels), ranking.split, out, job)
        if summary["split"] == "all":
            job.progress.no_effect("on data without splits", split=ranking.split != "test")
    elif (model := Model.open(path)).classes:
        job.progress.no_effect("on a model of classes", **for_edges, **sampling)
        summary = evaluate_classes(model, graph, ranking.split, out, job)
    elif graph:
        summary = evaluate_links(model, Graph.open(graph), out, ranking, job)
    else:
        raise InputError(f"{path} is scored on its graph: give --graph")
    summary = job.result(summary)
    check_floors(summary, floors)
    return summary
