"""What the ranks must agree on after reading their shards: the rows, features and classes."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from stages.core.fitting.data.matrix import Matrix
from stages.core.fitting.data.source import Reader
from stages.core.fitting.objective import Objective
from stages.core.fitting.options import FitOptions
from stages.core.runtime.errors import InputError, clip, clip_all
from stages.core.runtime.job import Progress, Summary
from stages.core.runtime.message import Message
from stages.core.runtime.mpi.group import ProcessGroup
from stages.core.tables import classes as labels


@dataclass(frozen=True)
class Schema:
    """How the rows of DATA become features and targets. A FIT keeps it."""

    form: str
    features: int
    first_index: int
    columns: list[str] | None
    classes: list[str]
    label_type: str


@dataclass(frozen=True)
class Statistics:
    schema: Schema
    rows_by_rank: list[int]
    label_mean: float
    label_variance: float
    findings: Summary

    @property
    def rows(self) -> int:
        return sum(self.rows_by_rank)

    def objective(self, options: FitOptions) -> Objective:
        l2 = 1 / self.rows if options.l2 is None else options.l2
        classes = len(self.schema.classes)
        return Objective(self.schema.features, classes, options.hidden, l2, options.intercept)


@dataclass
class _Count:
    """One shard's."""

    rows: int = 0
    width: int = 0
    has_column_0: bool = False
    label_sum: float = 0.0
    label_squares: float = 0.0


class Scan:
    """Reads this rank's shard. Its targets and columns are provisional until `statistics`."""

    def __init__(self, reader: Reader, group: ProcessGroup, progress: Progress) -> None:
        self._reader, self._group, self._progress = reader, group, progress
        self._spellings = labels.Spellings(labels.too_many_classes(reader.data.name))
        self._count = _Count()
        self._class_numbers: np.ndarray | None = None

    def __iter__(self) -> Iterator[tuple[Matrix, np.ndarray]]:
        count = self._count
        for features, texts, _ in self._reader:
            assert texts is not None
            self._group.check()
            if self._reader.labels == "numbers":
                targets = texts.to_numpy().copy()
                count.label_sum += float(targets.sum())
                count.label_squares += float(targets @ targets)
            else:
                targets = self._spellings.number(texts).astype(np.float64)
            count.rows += len(targets)
            count.width = max(features.width, count.width)
            count.has_column_0 |= features.is_dense or not features.columns.all()
            self._progress.advance("reading", count.rows, None, "rows")
            yield features, targets

    def statistics(self) -> Statistics:
        """All ranks call this together, after reading."""
        reader, group = self._reader, self._group
        own = {**asdict(self._count), "labels": self._spellings.seen, "type": reader.label_type}
        reports = [each.fields for each in group.gather(Message(own))]
        agreed = group.broadcast(Message(asdict(self._merge(reports)) if group.leads else {}))
        stats = Statistics(**{**agreed.fields, "schema": Schema(**agreed.fields["schema"])})
        if classes := stats.schema.classes:
            self._class_numbers = labels.class_numbers(self._spellings.seen, classes)
        return stats

    def settle(self, targets: np.ndarray) -> np.ndarray:
        """Provisional targets as the final ones."""
        if self._class_numbers is None:
            return targets
        return self._class_numbers[targets.astype(np.int64)].astype(np.float64)

    def _merge(self, reports: list[dict[str, Any]]) -> Statistics:
        reader, name = self._reader, self._reader.data.name
        rows_by_rank = [report["rows"] for report in reports]
        if not (rows := sum(rows_by_rank)):
            remedy = "give some the split `train`" if reader.has_splits else "check the file"
            raise InputError(f"{reader.data.labels or name} has no rows to train on: {remedy}")
        if rows < len(reports):
            raise InputError(f"{len(reports)} workers for the {rows} rows of {name}: use fewer")
        widths = {report["width"] for report in reports if report["rows"]}
        if not max(widths):
            raise InputError(f"{name} has labels but no features: write rows like `1 7:0.5 9:2`")
        if reader.form != "libsvm" and len(widths) > 1:
            raise InputError(
                f"{name} has rows of {min(widths)} and {max(widths)} features: mend it"
            )
        first = int(not any(report["has_column_0"] for report in reports))
        classes = labels.order_classes({each for report in reports for each in report["labels"]})
        if len(classes) == 1:
            raise InputError(
                f"{reader.data.labels or name}: every training row has the label "
                f"{clip(classes[0])}: a classifier needs two classes or more"
            )
        if classes and labels.look_like_measures(classes, rows):
            raise labels.too_many_classes(name)
        label_type = next(report["type"] for report in reports if report["rows"])
        schema = Schema(
            reader.form, max(widths) - first, first, reader.columns, classes, label_type
        )
        mean = sum(report["label_sum"] for report in reports) / rows
        variance = sum(report["label_squares"] for report in reports) / rows - mean * mean
        return Statistics(
            schema, rows_by_rank, mean, max(variance, 0.0) or 1.0, self._findings(classes)
        )

    def _findings(self, classes: list[str]) -> Summary:
        reader, warn = self._reader, self._progress.warn
        findings: Summary = {}
        if reader.form == "model":
            findings["unknown_nodes"] = reader.unknown_nodes
            if reader.unknown_nodes:
                warn(f"{reader.unknown_nodes} label(s) are for nodes that the model lacks")
        if reader.unused_columns:
            findings["unused_columns"] = reader.unused_columns
            self._progress.note(
                f"{reader.data.name}: not using {clip_all(reader.unused_columns)} as features"
            )
        if twins := labels.differing_by_case(classes):
            findings["classes_differing_by_case"] = twins
            warn(f"{clip_all(twins)} differ only in case, and are separate classes")
        return findings
