"""A FIT applied to DATA, for `evaluate` and `predict`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stages.core.fitting.data.matrix import Matrix
from stages.core.fitting.data.source import Data, Reader
from stages.core.fitting.fit import Fit
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.storage.artifact import Artifact


class Scored(NamedTuple):
    """`outputs` are log-probabilities by class, or one column of predicted numbers."""

    outputs: np.ndarray
    labels: pa.Array | None
    keys: dict[str, pa.Array]


@dataclass
class Scoring:
    fit: Fit
    data: Data
    job: Job
    findings: Summary = field(default_factory=dict)

    def blocks(self, split: str | None, with_labels: bool) -> Iterator[Scored]:
        fit, objective, warn = self.fit, self.fit.objective, self.job.progress.warn
        kind = ("classes" if objective.classes else "numbers") if with_labels else None
        reader = Reader(
            self.data, kind, split, scratch=self.job.temp_dir, columns=fit.schema.columns
        )
        self._check_origin()
        done = ignored = 0
        for features, labels, keys in reader:
            matrix, row = self._conform(features), 0
            ignored += len(features.values) - len(matrix.values)
            for scores in objective.scores(matrix, np.arange(len(matrix)), fit.weights):
                own = slice(row, row := row + len(scores))
                yield Scored(
                    objective.log_probabilities(scores) if objective.classes else scores,
                    None if labels is None else labels[own],
                    {name: column[own] for name, column in keys.items()},
                )
            self.job.progress.advance("scoring", done := done + row, None, "rows")
        source = self.data.labels or self.data.name
        if not done:
            remedy = f"give some the split `{split}`" if reader.has_splits else "check the file"
            raise InputError(f"{source} has no rows to score: {remedy}")
        self.findings |= {"rows": done, "split": split if reader.has_splits and split else "all"}
        if self.data.labels:
            self.findings["unknown_nodes"] = reader.unknown_nodes
        if ignored:
            self.findings["ignored_values"] = ignored
            warn(f"{source}: ignoring {ignored} value(s) of features that the fit never saw")

    def _check_origin(self) -> None:
        stored, warn = self.fit.artifact, self.job.progress.warn
        prints = self.data.fingerprints()
        if self.data.is_model and self.fit.schema.form == "model":
            self.findings["same_model"] = prints["data"] == stored.manifest["inputs"]["data"]
            if not self.findings["same_model"]:
                warn(
                    f"{stored.path} was fitted on other vectors than {self.data.name}'s: its "
                    "results hold only if those were kept (--init with --freeze)"
                )
        if stored.summary.get("converged") is False:
            self.findings["converged"] = False
            warn(f"{stored.path} has not converged")

    def _conform(self, features: Matrix) -> Matrix:
        schema, name, fit = self.fit.schema, self.data.name, self.fit.artifact.path
        if features.is_dense:
            if features.width != schema.features:
                raise InputError(
                    f"{name} has {features.width} features, and {fit} has {schema.features}: "
                    "give data like that which it was fitted on"
                )
        elif schema.form != "libsvm":
            raise InputError(f"{name} is LIBSVM text, and {fit} is for a {schema.form}: give one")
        elif schema.first_index and not features.columns.all():
            raise InputError(
                f"{name} has the index 0, and the indices of {fit} start at 1: number the "
                "features of both files alike"
            )
        return features.within(schema.first_index, schema.features)


def is_fit(path: Path, data: Path | None, labels: Path | None) -> bool:
    """Also checks that --data is given for a FIT, and for nothing else."""
    if data or labels:
        Artifact.open(path, "fit")
    elif Artifact.open(path).kind != "fit":
        Artifact.open(path, "model")
        return False
    if not data:
        raise InputError(f"{path} is a FIT: give the rows to score as --data")
    return True
