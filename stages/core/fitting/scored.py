"""A FIT applied to DATA, for `evaluate` and `predict`."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stages.core.fitting.data.reader import Reader
from stages.core.fitting.data.source import Data
from stages.core.fitting.fit import Fit
from stages.core.fitting.index_base import IndexCheck
from stages.core.fitting.leaks import Leaks
from stages.core.runtime.errors import InputError
from stages.core.runtime.feature_rows import Matrix
from stages.core.runtime.job import Job, Summary
from stages.core.storage.artifact import Artifact
from stages.core.tables.options import DataFormat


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
        fit, objective = self.fit, self.fit.objective
        # Also without labels, `--labels` picks the nodes, and may then name each more than once.
        is_read = with_labels or (objective.multilabel and self.data.labels)
        earlier = DataFormat.of(fit.artifact.manifest["options"].get("data_format"))
        reader = Reader(
            replace(self.data, earlier=earlier),
            objective.labels if is_read else None,
            split,
            scratch=self.job.temp_dir,
        )
        reader.with_readable_names = not with_labels
        reader.unit = fit.artifact.manifest["options"].get("unit", False)
        reader.columns = fit.schema.columns
        reader.holdout = fit.fitted.divider if fit.fitted else None
        indices = IndexCheck(fit, self.data.name, self.data.index_base)
        self._check_origin()
        done = ignored = 0
        leaks = Leaks(fit, self.data) if with_labels else None
        for examples in reader:
            features, labels, keys = examples
            matrix, row = self._conform(features, reader.form, indices), 0
            if leaks:
                leaks.add(examples)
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
            if reader.holds_out:
                remedy = "--holdout makes the split `test` alone, and must be large enough"
            if self.data.unlabelled:
                remedy = "every one has a label, so drop --unlabelled"
            elif self.data.node_type is not None:
                remedy = "none is of that --type"
            raise InputError(f"{source} has no rows to score: {remedy}")
        if not all(map(fit.was_given, self.data.label_files)):
            indices.finish(self.job.progress)
        if reader.form != "libsvm":
            when = "on data that is not LIBSVM text"
            self.job.progress.no_effect(when, index_base=self.data.index_base)
        if leaks:
            leaks.refuse_any(reader.undivided_files)
        self.findings |= {"rows": done, "split": split if reader.has_splits and split else "all"}
        if self.data.labels:
            self.findings["unknown_nodes"] = reader.unknown_nodes
        if reader.incomplete_rows:
            self.findings["incomplete_rows"] = reader.incomplete_rows
        if ignored:
            self.findings["ignored_values"] = ignored
            self.job.progress.note(
                f"{source}: ignoring {ignored} value(s) of features that the fit never saw"
            )

    def _check_origin(self) -> None:
        stored, prints = self.fit.artifact, self.data.fingerprints()
        own, theirs = stored.meta["vector_ids"], self.data.vector_ids
        if own and theirs and set(own).isdisjoint(theirs):
            raise InputError(
                f"{stored.path} was fitted on other vectors than {self.data.name}'s: fit these, or "
                "train them by --init from its model, with --freeze"
            )
        if self.data.is_model and self.fit.schema.form == "model":
            self.findings["same_model"] = prints["data"] == stored.manifest["inputs"]["data"]
        if stored.summary.get("converged") is False:
            self.findings["converged"] = False
            fault = (
                "lacks some of its rows"
                if stored.summary.get("lost_shards")
                else "has not converged"
            )
            self.job.progress.warn(f"{stored.path} {fault}")

    def _conform(self, features: Matrix, form: str, indices: IndexCheck) -> Matrix:
        schema, name, fit = self.fit.schema, self.data.name, self.fit.artifact.path
        if form != "libsvm":
            if features.width != schema.features:
                raise InputError(
                    f"{name} has {features.width} features, and {fit} has {schema.features}: "
                    "give data like that which it was fitted on"
                )
            return features
        if schema.form != "libsvm":
            raise InputError(f"{name} is LIBSVM text, and {fit} is for a {schema.form}: give one")
        indices.add(features)
        return features.within(indices.base, schema.features)


def is_fit(path: Path, data: Path | None, labels: Path | None) -> bool:
    """Whether the artifact is a FIT. Raises unless --data is given for a FIT alone."""
    if data or labels:
        Artifact.open(path, "fit")
    elif Artifact.open(path).kind != "fit":
        Artifact.open(path, "model")
        return False
    if not data:
        raise InputError(f"{path} is a FIT: give the rows to score as --data")
    return True
