"""Keeping a result as a REPORT, and holding it to the floors of `--min`."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from stages.core.errors import GateError, InputError, clip
from stages.core.job import Job, Summary
from stages.core.store import open_output

# The metrics that are better when higher.
_GATED = ("mrr", "hits_at_1", "hits_at_3", "hits_at_10", "accuracy", "macro_f1", "auc", "r2")


def reported(
    measure: Callable[[], Summary], out: Path | None, options: Any, inputs: Any, job: Job
) -> Summary:
    if out is None:
        return measure()
    with open_output(out, "report", options, inputs, job) as output:
        if stored := output.reuse():
            return stored
        summary, files = measure(), {}
        if "per_relation" in summary:
            table = pa.Table.from_pylist(summary["per_relation"])
            pq.write_table(table, output.work / "relations.parquet")
            files["relations"] = output.stage("relations.parquet")
        return output.commit(files, {}, summary)


def parse_floors(texts: list[str]) -> dict[str, float]:
    floors = {}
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
        floors[name.strip().lower()] = floor
    return floors


def check_names(summary: Summary, floors: dict[str, float]) -> None:
    if missing := [name for name in floors if summary.get(name) is None]:
        found = ", ".join(name for name in _GATED if summary.get(name) is not None)
        raise InputError(f"--min {missing[0]}: this result has no such metric: use one of {found}")


def check_floors(summary: Summary, floors: dict[str, float]) -> None:
    for name, floor in floors.items():
        if summary[name] < floor:
            raise GateError(f"{name} is {summary[name]:.6g}, below --min {floor:g}")
