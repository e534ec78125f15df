"""`gemb compare`: measure the change between two runs, and hold it to its limits."""

import math
from collections.abc import Iterator
from pathlib import Path

from stages.compare.changes import drift, edge_changes, node_changes
from stages.compare.duel import duel
from stages.compare.matching import check_types
from stages.compare.options import CompareOptions
from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.runtime.errors import GateError, InputError, clip
from stages.core.runtime.job import Job, Summary
from stages.core.storage.artifact import Artifact
from stages.core.storage.fields import Identity
from stages.core.storage.store import open_output

# What a high value of each measure means. The likeliest cause of several faults comes first.
_MEANINGS = {
    "swapped": "the new edges fit the earlier model better backwards: check the order of columns",
    "respelt": "that share of the new edges has a known id with its leading zeros lost or added: "
    "export the ids as text",
    "too_low": "{new_rows_kept:.0%} of the new rows pass --min-weight, against "
    "{usual_rows_kept:.0%} of the earlier ones: check the scale of the weights",
    "unknown_tails": "{new_edges_to_unknown_tails:.0%} of the new edges go to unknown items, "
    "against at most {usual_edges_to_unknown_tails:.0%} before: check how the ids are written",
    "new_nodes": "that share of the nodes is new: check the ids and the order of columns",
    "lost_nodes": "that share of the earlier nodes is gone: look for a missing or short file",
    "lost_edges": "that share of the old edges is gone: check the files and the order of columns",
    "new_edges": "that share of the edges is new: look for a file that does not belong",
    "random_edges": "to the earlier model the new edges look like random pairs: look for a bad "
    "join, or a file that does not belong",
    "drift": "the vectors have turned that far: check the edges and the settings of training",
}


def compare(
    path: Path,
    earlier_path: Path,
    model_path: Path | None,
    scores_path: Path | None,
    out: Path | None,
    options: CompareOptions,
    job: Job,
) -> Summary:
    """A result past a limit is raised, inside a `GateError`."""
    limits = _parse_limits(options.limits)
    now = Artifact.open(path)
    if now.kind not in ("graph", "model"):
        raise InputError(f"{path} is of kind {now.kind}: give two GRAPHs, or two MODELs")
    earlier = Artifact.open(earlier_path, now.kind)
    if now.kind == "model":
        job.progress.no_effect("on two MODELs", model=model_path)
    model = Model.open(model_path) if model_path and now.kind == "graph" else None
    scores = Artifact.open(scores_path, "report") if scores_path else None
    _check_measured(limits, now.kind, bool(model))
    if (scores and now.kind != "model") or (not scores and options.given("metric max_drop")):
        raise InputError("--metric and --max-drop need --scores, and that needs two MODELs")

    def measure() -> Summary:
        changes = _measure(now, earlier, model)
        if scores:
            changes |= duel(Model(now), Model(earlier), scores, options.metric, job)
        return changes

    if out is None:
        summary = measure()
    else:
        inputs = {"now": now.fingerprint, "earlier": earlier.fingerprint}
        inputs |= {"model": model.artifact.fingerprint} if model else {}
        inputs |= {"scores": scores.fingerprint} if scores else {}
        identity = Identity({"metric": options.metric} if options.metric else {})
        with open_output(out, "comparison", identity, inputs, job) as output:
            summary = output.reuse() or output.commit({}, {}, measure())
    if fault := next(_faults(summary, limits, options.max_drop), None):
        raise GateError(
            f"{path} differs too much from {earlier_path}: {fault}", job.result(summary)
        )
    return job.result(summary)


def _faults(summary: Summary, limits: dict[str, float], max_drop: float | None) -> Iterator[str]:
    if max_drop is not None and (summary["drop"] or 0) > max_drop:
        yield (
            f"on the same edges its {summary['metric']} is {summary['score']:.4g} and the earlier "
            f"one's {summary['earlier_score']:.4g}, a loss beyond chance and --max-drop "
            f"{max_drop:g}: check the new edges and the settings of training"
        )
    for name, meaning in _MEANINGS.items():
        if (summary.get(name) or 0) > limits.get(name, math.inf):
            yield (
                f"{name} is {summary[name]:.3g}, above the limit of {limits[name]:g}: "
                f"{meaning.format_map(summary)}, or else raise the limit"
            )


def _measure(now: Artifact, earlier: Artifact, model: Model | None) -> Summary:
    if now.kind == "model":
        models = Model(now), Model(earlier)
        check_types(*models)
        return {**node_changes(*models), "drift": drift(*models)}
    graphs = Graph(now), Graph(earlier)
    check_types(*graphs)
    if model:
        model.check_graph(graphs[1])
    return {**node_changes(*graphs), **edge_changes(*graphs, model)}


def _check_measured(limits: dict[str, float], kind: str, has_model: bool) -> None:
    """A limit on what is not measured would be a gate that cannot fail."""
    needs = {
        "drift": (kind == "model", "two MODELs"),
        **dict.fromkeys(("swapped", "random_edges"), (has_model, "two GRAPHs and --model")),
        **dict.fromkeys(
            ("new_edges", "lost_edges", "respelt", "too_low", "unknown_tails"),
            (kind == "graph", "two GRAPHs"),
        ),
    }
    for name, (is_met, words) in needs.items():
        if name in limits and not is_met:
            raise InputError(f"--max {name} needs {words}: give those, or drop it")


def _parse_limits(texts: tuple[str, ...]) -> dict[str, float]:
    limits: dict[str, float] = {}
    for name, limit in map(_parse_limit, texts):
        if limits.setdefault(name, limit) != limit:
            raise InputError(f"--max has two limits on {name}: keep one")
    return limits


def _parse_limit(text: str) -> tuple[str, float]:
    name, _, value = (part.strip().lower() for part in text.partition("="))
    try:
        limit = float(value)
    except ValueError:
        limit = math.nan
    if name not in _MEANINGS or not 0 <= limit <= 2:
        raise InputError(
            f"--max {clip(text)}: write it like new_nodes=0.2, as a share and not a percentage, "
            f"with one of {', '.join(_MEANINGS)}"
        )
    return name, limit
