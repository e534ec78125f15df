"""Holding a result to `--min` and `--baseline`."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.job import Progress, Summary
from stages.core.scores.validation import BY_EDGE, top_of
from stages.core.storage.artifact import Artifact

DEFAULT_MAX_DROP = 0.05
# The metrics that are better when higher. A baseline is compared on the first that it has.
_GATED = (*BY_EDGE, "accuracy", "micro_f1", "micro_f1_top", "macro_f1", "auc", "r2")
_NAMES = ", ".join([*_GATED, "recall_at_K", "ndcg_at_K"])
_LIFT = "lift"


class Floor(NamedTuple):
    metric: str
    value: float
    origin: str

    @classmethod
    def parse(cls, text: str) -> "Floor | LiftFloor":
        name, _, value = (part.strip().lower() for part in text.partition("="))
        try:
            floor = float(value)
        except ValueError:
            floor = math.nan
        if not (_is_gated(name) or name == _LIFT) or not math.isfinite(floor):
            raise InputError(
                f"--min {clip(text)}: write it like mrr=0.3, with one of {_NAMES}, {_LIFT}"
            )
        if name == _LIFT:
            return LiftFloor(floor)
        return cls(name, floor, f"--min {floor:g}")

    def fault(self, summary: Summary) -> str | None:
        if summary.get(self.metric) is None:
            found = ", ".join(_metrics_of(summary))
            top = top_of(self.metric) if "users" in summary else None
            remedy = f"give --top {top}" if top else f"use one of {found}"
            raise InputError(f"this result has no such metric as {self.metric}: {remedy}")
        if summary[self.metric] < self.value:
            return f"{self.metric} is {summary[self.metric]:.6g}, below {self.origin}"
        return None


class LiftFloor(NamedTuple):
    """A floor on recall, as a multiple of the best baseline's. A result with none passes."""

    value: float
    # What a stored result must have to be judged, or else it is measured again.
    metric: str = "interval"

    def fault(self, summary: Summary) -> str | None:
        recall = next((name for name in _metrics_of(summary) if top_of(name)), None)
        if not recall or not (best := best_baseline(summary, recall)):
            return None
        name, other = best
        if summary["interval"][recall][1] >= self.value * other:
            return None
        return (
            f"{recall} is {summary[recall]:.4g}, and {name} has {other:.4g} with no model, so the "
            f"lift is below --min {self.value:g}: train the default model from scratch, or lower "
            "that floor"
        )


def best_baseline(summary: Summary, metric: str) -> tuple[str, float] | None:
    """The name and the score of the baseline that does best by a metric.

    Sound vectors can be far behind resource allocation, so it is no sign of a broken model.
    """
    scores = {name: each.get(metric) for name, each in summary.get("baselines", {}).items()}
    scores.pop("resource_allocation", None)
    found = [(name, score) for name, score in scores.items() if score is not None]
    return max(found, key=lambda each: each[1], default=None)


@dataclass(frozen=True)
class Baseline:
    report: Artifact
    floor: Floor

    @classmethod
    def open(
        cls, path: Path, metric: str | None, max_drop: float | None, progress: Progress
    ) -> "Baseline":
        if metric is not None and not _is_gated(metric):
            raise InputError(f"--metric is {clip(metric)}: give one of {_NAMES}")
        report = Artifact.open(path, "report")
        first = next(name for name in _GATED if name in report.summary)
        if metric and metric not in _metrics_of(report.summary):
            progress.warn(f"{path} has no {metric}, so the result is compared on {first}")
            metric = None
        metric, max_drop = metric or first, DEFAULT_MAX_DROP if max_drop is None else max_drop
        earlier = report.summary[metric] or 0.0
        origin = f"the {earlier:.6g} of {path} by more than --max-drop {max_drop:g}"
        return cls(report, Floor(metric, earlier - max_drop * abs(earlier), origin))

    def check_question(self, summary: Summary) -> None:
        """Results that answer different questions cannot be compared by any method."""
        earlier, path = self.report.summary, self.report.path
        if ("protocol" in earlier) != ("protocol" in summary):
            raise InputError(
                f"{path} and this result are not both of edges, or both of labels: give a "
                "--baseline of the same kind"
            )
        if (was_typed := earlier.get("typed", False)) != summary.get("typed", False):
            typed, untyped = (path, "this result") if was_typed else ("this result", path)
            raise InputError(
                f"{typed} has typed ranks, each within its answer's type, and {untyped} has "
                "untyped ones, so they cannot be compared: drop --baseline for this run"
            )
        if question_of(earlier) != question_of(summary):
            raise InputError(
                f"{path} ranks {question_of(earlier)}, and this result {question_of(summary)}: "
                "give the same --relation and --direction, or drop --baseline for this run"
            )

    @property
    def seed(self) -> int:
        return self.report.manifest["options"].get("seed", 0)


def method(summary: Summary, seed: int) -> str:
    """How a result was measured. Two are comparable if these words are the same."""
    words = "all rows" if summary["split"] == "all" else f"the {summary['split']} split"
    words += " with repeats" if summary.get("repeats") else ""
    nodes = "nodes of each type" if summary.get("typed") else "nodes"
    if summary.get("protocol") == "sampled":
        return f"{words}, against {summary['candidates']} {nodes} drawn by seed {seed}"
    return f"{words}, against all {nodes}" if "protocol" in summary else words


def question_of(summary: Summary) -> str:
    """What a result of edges ranks."""
    direction = summary.get("direction", "both")
    ends = "both ends" if direction == "both" else f"the {direction}"
    return f"{ends} of {summary['relation']!r}" if "relation" in summary else f"{ends} of all edges"


def _is_gated(name: str) -> bool:
    return name in _GATED or top_of(name) is not None


def _metrics_of(summary: Summary) -> list[str]:
    return [name for name, value in summary.items() if _is_gated(name) and value is not None]
