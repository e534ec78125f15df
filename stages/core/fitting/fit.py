"""The FIT artifact: writing one, and opening it again."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from stages.core.fitting.data.copies import signature
from stages.core.fitting.fitted import FittedRows
from stages.core.fitting.objective import Objective
from stages.core.fitting.scan import Schema, Statistics
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Summary
from stages.core.runtime.units import format_size
from stages.core.storage import npy
from stages.core.storage.artifact import Artifact, FileEntry, file_fingerprint
from stages.core.storage.fields import spell_out
from stages.core.storage.store import Output
from stages.core.tables.parquet import open_parquet

_LAYERS = (("weights", "intercept"), ("output-weights", "output-intercept"))
Trace = list[dict[str, Any]]


def typed_classes(schema: Schema) -> pa.Array:
    """The classes, in the type that a Parquet file gave them."""
    texts = pa.array(schema.classes, pa.string())
    if schema.label_type.startswith(("int", "uint", "float", "double", "bool")):
        return texts.cast(pa.type_for_alias(schema.label_type))
    return texts


def describe(stats: Statistics, objective: Objective) -> Summary:
    return {
        "rows": stats.rows,
        "features": objective.features,
        **({"classes": objective.classes} if objective.classes else {}),
        "l2": objective.l2,
        **stats.findings,
    }


def check_room(objective: Objective, copies: int, free: int, source: str) -> None:
    if (need := 8 * copies * objective.size) > free:
        raise InputError(
            f"{source}: its {objective.features} features make {objective.size} weights, which "
            f"take {format_size(need)} a rank while fitting: raise --memory or, if an index is "
            "mistyped, mend it"
        )


def stage_fit(
    output: Output,
    stats: Statistics,
    objective: Objective,
    weights: np.ndarray,
    trace: Trace,
    extra: Mapping[str, np.ndarray] | None = None,
) -> tuple[dict[str, FileEntry], dict[str, Any]]:
    """The files and the meta for a commit. `extra` is a solver's state, for a checkpoint."""
    schema, fitted = stats.schema, stats.fitted
    assert fitted
    arrays = {"fitted-nodes": fitted.nodes, "fitted-rows": fitted.rows}
    arrays |= {"index-counts": fitted.index_counts, **(extra or {})}
    for keys, table in zip(_LAYERS, objective.tables(weights), strict=False):
        arrays.update(zip(keys, (table[:-1], table[-1]), strict=True))
    files = {key: output.stage_array(key, array) for key, array in arrays.items()}
    tables = {"trace": pa.Table.from_pylist(trace)}
    if schema.classes:
        tables["classes"] = pa.table({"label": typed_classes(schema)})
    for key, table in tables.items():
        # Arrow cannot itself open a path that is not UTF-8.
        with (output.work / f"{key}.parquet").open("wb") as file:
            pq.write_table(table, file)
        files[key] = output.stage(f"{key}.parquet")
    return files, {
        "schema": spell_out(schema, "form features first_index columns classes label_type"),
        "objective": spell_out(objective, "features classes hidden l2 intercept multilabel"),
        "fitted": {"files": fitted.files, "holdout": fitted.holdout, "seed": fitted.seed},
        "vector_ids": fitted.vector_ids,
    }


@dataclass(frozen=True)
class Fit:
    artifact: Artifact

    @classmethod
    def open(cls, path: Path) -> "Fit":
        return cls.checked(Artifact.open(path, "fit"))

    @classmethod
    def checked(cls, artifact: Artifact) -> "Fit":
        artifact.check(checksums=True)
        return cls(artifact)

    @cached_property
    def schema(self) -> Schema:
        return Schema(**self.artifact.meta["schema"])

    @cached_property
    def objective(self) -> Objective:
        return Objective(**self.artifact.meta["objective"])

    @cached_property
    def fitted(self) -> FittedRows | None:
        """The rows that were fitted, or None for a fit that did not record them."""
        if not (stored := self.artifact.meta["fitted"]):
            return None
        nodes, counts, rows = (
            npy.load(self.artifact.file(key))
            if key in self.artifact.files
            else np.zeros(0, np.uint64)
            for key in ("fitted-nodes", "index-counts", "fitted-rows")
        )
        ids = self.artifact.meta["vector_ids"]
        return FittedRows(
            stored["files"], stored["holdout"], stored["seed"], nodes, counts, rows, ids
        )

    @cached_property
    def weights(self) -> np.ndarray:
        keys = [key for layer in _LAYERS for key in layer if key in self.artifact.files]
        return np.concatenate([npy.load(self.artifact.file(key)).ravel() for key in keys])

    @property
    def trace(self) -> Trace:
        return open_parquet(self.artifact.file("trace")).read().to_pylist()

    def was_given(self, file: Path) -> bool:
        """Whether `file`, or a copy of it, had the rows that were fitted."""
        if (status := file_fingerprint(file)) is None:
            return False
        if self.fitted:
            return signature(file) in self.fitted.files
        inputs = self.artifact.manifest["inputs"]
        files = inputs.get("labels", inputs["data"]) or []
        return any(each[:2] == [file.name, status] for each in files)


def iterations_of(artifact: Artifact) -> int:
    """How far a stored fit has come."""
    trace = Fit(artifact).trace
    return trace[-1]["iteration"] if trace else 0
