"""`gemb report`: the metrics first, then where the time went, then each artifact."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stages.core.fitting.fit import Fit
from stages.core.graph.model import Model
from stages.core.graph.plots import schedule_figure
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.threads import open_team
from stages.core.runtime.units import is_table
from stages.core.storage import npy
from stages.core.storage.artifact import Artifact
from stages.core.storage.drafts import replace_file
from stages.core.tables.output import check_suffix
from stages.report import charts, page
from stages.report.node_map import node_map

_HEADLINE_METRICS = re.compile(
    r"(recall|ndcg)_at_\d+|mrr|hits_at_10|auc|accuracy|micro_f1(_top)?|macro_f1|log_loss|rmse|r2"
)


def report(paths: list[Path], to: Path, job: Job) -> Summary:
    check_suffix(to, (".html", ".htm"))
    artifacts = [Artifact.open(path) for path in paths]
    with open_team(job.threads):
        content = page.document(_parts(artifacts, job)).encode(errors="replace")
    with replace_file(to) as draft:
        draft.write_bytes(content)
    return job.result({"artifacts": len(artifacts), "to": str(to), "bytes": len(content)})


def _parts(artifacts: list[Artifact], job: Job) -> Iterator[str]:
    if scores := [each for each in artifacts if each.kind == "report"]:
        yield page.heading("Metrics")
        yield page.table([row for each in scores for row in _headline(each)])
    yield page.heading("Where the time went")
    seconds = [(str(each.path), _seconds(each)) for each in artifacts]
    yield page.picture(charts.time_bars(seconds), "Seconds for each artifact")
    for done, artifact in enumerate(artifacts, 1):
        yield page.heading(str(artifact.path), artifact.kind)
        yield from _summary(artifact.summary)
        yield from _details(artifact, artifacts)
        job.progress.advance("drawing", done, len(artifacts), "artifacts")


def _headline(scores: Artifact) -> Iterator[dict[str, Any]]:
    """A row for the model, and one for its baseline."""
    summary = scores.summary
    for name, values in ((scores.path, summary), ("by popularity", summary.get("popularity"))):
        if values:
            metrics = {key: values[key] for key in values if _HEADLINE_METRICS.fullmatch(key)}
            yield {"report": str(name), "split": summary["split"], **metrics}


def _summary(summary: Summary) -> Iterator[str]:
    if summary.get("converged") is False:
        yield page.warning(f"This fit has not converged: {summary['ended_by']}.")
    yield from map(page.warning, summary["warnings"])
    apart = ("per_relation", "settings", "warnings")
    rest = {key: value for key, value in summary.items() if key not in apart and value != []}
    yield page.facts({key: value for key, value in rest.items() if not is_table(value)})
    if settings := summary.get("settings"):
        yield page.settings(settings)
    yield from map(page.table, filter(is_table, rest.values()))


def _seconds(artifact: Artifact) -> dict[str, float]:
    """Of a run that was resumed, the rest is that of its last process alone."""
    summary = artifact.summary
    learning = summary.get("train_seconds", summary.get("fit_seconds", 0.0))
    waiting = summary.get("io_wait_seconds", 0.0)
    rest = max(0.0, artifact.manifest.get("seconds", 0.0) - learning)
    return {"learning": learning - waiting, "waiting for data": waiting, "all other work": rest}


def _details(artifact: Artifact, everything: list[Artifact]) -> Iterator[str]:
    if artifact.kind == "order":
        states = npy.load(artifact.file("states"))
        yield page.picture(schedule_figure(states, artifact.summary), "The schedule of swaps")
    elif artifact.kind == "model":
        # A spectral model has no loss.
        history = artifact.meta.get("record", {}).get("history", [])
        if any(row.get("loss") is not None for row in history):
            yield page.picture(charts.curves(history, "epoch", ["loss", "valid_mrr"]), "Learning")
        yield node_map(Model(artifact), [artifact, *everything])
    elif artifact.kind == "fit":
        trace = Fit(artifact).trace
        for row in trace if artifact.summary["method"] == "gossip" else []:
            row["online_loss"] = row["cumulative_loss"] / max(1, row["rows"])
        keys = ["objective", "gradient_norm", "responders", "online_loss", "disagreement"]
        if trace:
            yield page.picture(charts.curves(trace, "iteration", keys), "Convergence")
    elif relations := artifact.summary.get("per_relation"):
        yield page.table(sorted(relations, key=lambda row: -row["edges"]))
