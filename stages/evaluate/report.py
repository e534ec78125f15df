"""Keeping a result as a REPORT, and holding it to `--min` and `--baseline`."""

import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from stages.core.runtime.errors import GateError, InputError, clip
from stages.core.runtime.job import Job, Summary
from stages.core.storage.artifact import Artifact
from stages.core.storage.fields import Identity
from stages.core.storage.store import open_output

# The metrics that are better when higher.
_GATED = ("mrr", "hits_at_1", "hits_at_3", "hits_at_10", "accuracy", "macro_f1", "auc", "r2")


def reported(
    measure: Callable[[], Summary], out: Path | None, identity: Identity, inputs: Any, job: Job
) -> Summary:
    if out is None:
        return job.result(measure())
    with open_output(out, "report", identity, inputs, job) as output:
        if stored := output.reuse():
            return stored
        summary, files = measure(), {}
        if "per_relation" in summary:
            table = pa.Table.from_pylist(summary["per_relation"])
            pq.write_table(table, output.work / "relations.parquet")
            files["relations"] = output.stage("relations.parquet")
        return output.commit(files, {}, summary)


class Floor(NamedTuple):
    metric: str
    value: float
    origin: str


def parse_floors(texts: Iterable[str]) -> list[Floor]:
    floors = []
    for text in texts:
        name, _, value = text.partition("=")
        try:
            floor = float(value)
        except ValueError:
            floor = math.nan
        if name.strip().lower() not in _GATED or not math.isfinite(floor):
            raise InputError(
                f"--min {clip(text)}: write it like mrr=0.3, with one of {', '.join(_GATED)}"
            )
        floors.append(Floor(name.strip().lower(), floor, f"--min {floor:g}"))
    return floors


def baseline_floor(path: Path, max_drop: float | None) -> Floor:
    """On the report's first metric: MRR, accuracy or R²."""
    max_drop = 0.05 if max_drop is None else max_drop
    summary = Artifact.open(path, "report").summary
    metric = next(name for name in _GATED if name in summary)
    earlier = summary[metric] or 0.0
    origin = f"the {earlier:.6g} of {path} by more than --max-drop {max_drop:g}"
    return Floor(metric, earlier - max_drop * abs(earlier), origin)


class FailedGateError(GateError):
    def __init__(self, message: str, summary: Summary) -> None:
        super().__init__(message)
        self.summary = summary


def check_floors(summary: Summary, floors: list[Floor]) -> None:
    if missing := [floor.metric for floor in floors if summary.get(floor.metric) is None]:
        found = ", ".join(name for name in _GATED if summary.get(name) is not None)
        raise InputError(f"this result has no such metric as {missing[0]}: use one of {found}")
    for metric, value, origin in floors:
        if summary[metric] < value:
            raise FailedGateError(f"{metric} is {summary[metric]:.6g}, below {origin}", summary)
