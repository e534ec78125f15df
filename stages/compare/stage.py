"""`gemb compare`: measure the change between two runs, and hold it to its limits."""

import math
from pathlib import Path

from stages.compare.changes import drift, edge_changes, node_changes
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
    "new_nodes": "that share of the nodes is new: check the ids and the order of columns",
    "lost_nodes": "that share of the earlier nodes is gone: look for a missing or short file",
    "lost_edges": "that share of the old edges is gone: check the files and the order of columns",
    "new_edges": "that share of the edges is new: look for a file that does not belong",
    "drift": "the vectors have turned that far: check the edges and the settings of training",
}


def compare(
    path: Path,
    earlier_path: Path,
    model_path: Path | None,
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
    _check_measured(limits, now.kind, bool(model))
    if out is None:
        summary = _measure(now, earlier, model)
    else:
        inputs = {"now": now.fingerprint, "earlier": earlier.fingerprint}
        inputs |= {"model": model.artifact.fingerprint} if model else {}
        with open_output(out, "comparison", Identity({}), inputs, job) as output:
            summary = output.reuse() or output.commit({}, {}, _measure(now, earlier, model))
    for name, meaning in _MEANINGS.items():
        if (summary.get(name) or 0) > limits.get(name, math.inf):
            raise GateError(
                f"{path} differs too much from {earlier_path}: {name} is {summary[name]:.3g}, "
                f"above the limit of {limits[name]:g}: {meaning}, or else raise the limit",
                job.result(summary),
            )
    return job.result(summary)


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
        "swapped": (has_model, "two GRAPHs and --model"),
        **dict.fromkeys(("new_edges", "lost_edges"), (kind == "graph", "two GRAPHs")),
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
