"""Keeping a result as a REPORT."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from stages.core.runtime.job import Job, Summary
from stages.core.storage.fields import Identity
from stages.core.storage.store import open_output


def reported(
    measure: Callable[[], Summary],
    out: Path | None,
    identity: Identity,
    inputs: Any,
    job: Job,
) -> Summary:
    """The result, measured unless `out` already has it."""
    if out is None:
        return job.result(measure())
    with open_output(out, "report", identity, inputs, job) as output:
        if stored := output.reuse(
            lambda earlier: output.matches(earlier) and not earlier.meta["is_outdated"]
        ):
            return stored
        summary, files = measure(), {}
        if "per_relation" in summary:
            table = pa.Table.from_pylist(summary["per_relation"])
            with (output.work / "relations.parquet").open("wb") as stream:
                pq.write_table(table, stream)
            files["relations"] = output.stage("relations.parquet")
        return output.commit(files, {}, summary)
