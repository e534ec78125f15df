"""What the ranks must agree on after reading their shards: the rows, features and classes."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from stages.core.fitting.data.copies import signature
from stages.core.fitting.data.reader import Reader
from stages.core.fitting.fitted import (
    COUNTED_INDICES,
    FittedRows,
    count_indices,
    row_hashes,
    sketch,
)
from stages.core.fitting.objective import Objective, Targets
from stages.core.fitting.options import FitOptions
from stages.core.runtime.arrays import starts_of
from stages.core.runtime.errors import InputError, clip, clip_all
from stages.core.runtime.feature_rows import Matrix
from stages.core.runtime.job import Progress, Summary
from stages.core.runtime.message import Message
from stages.core.runtime.mpi.group import ProcessGroup
from stages.core.tables import classes as labels
from stages.core.tables.words import refuse_twins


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
    # Only rank 0 has this.
    fitted: FittedRows | None = None

    @property
    def rows(self) -> int:
        return sum(self.rows_by_rank)

    def objective(self, options: FitOptions) -> Objective:
        l2 = 1 / self.rows if options.l2 is None else options.l2
        classes = len(self.schema.classes)
        shape = self.schema.features, classes, options.hidden
        return Objective(*shape, l2, options.intercept, options.multilabel)


@dataclass
class _Count:
    """One shard's."""

    rows: int = 0
    width: int = 0
    most_labels: int = 0
    label_sum: float = 0.0
    label_squares: float = 0.0


class Scan:
    """Reads this rank's shard. Its targets and columns are provisional until `statistics`."""

    def __init__(self, reader: Reader, group: ProcessGroup, progress: Progress) -> None:
        self._reader, self._group, self._progress = reader, group, progress
        self._spellings = labels.Spellings(labels.too_many_classes(reader.data.name))
        self._count = _Count()
        self._nodes, self._rows = np.zeros((2, 0), np.uint64)
        self._index_counts = np.zeros(COUNTED_INDICES, np.int64)
        self._class_numbers: np.ndarray | None = None

    def __iter__(self) -> Iterator[tuple[Matrix, Matrix]]:
        count = self._count
        for examples in self._reader:
            features = examples.features
            self._group.check()
            count.rows += len(features)
            count.width = max(features.width, count.width)
            self._index_counts += count_indices(features)
            self._rows = sketch([self._rows, row_hashes(features)])
            if self._reader.form == "model":
                self._nodes = sketch([self._nodes, examples.key_hashes()])
            self._progress.advance("reading", count.rows, None, "rows")
            yield features, self._targets(examples.labels)

    def _targets(self, given: pa.Array) -> Matrix:
        """One column or, for lists, a sparse row with a 1 for each label."""
        count = self._count
        if self._reader.labels == "lists":
            lengths = given.value_lengths().to_numpy()
            count.most_labels = max(count.most_labels, int(lengths.max()))
            numbers = self._spellings.number(given.flatten()).astype(np.uint32)
            return Matrix(starts_of(lengths), numbers, np.ones(len(numbers), np.float32), 0)
        if self._reader.labels == "classes":
            return Matrix.of_dense(self._spellings.number(given).astype(np.float32)[:, None])
        values = given.to_numpy()
        count.label_sum += float(values.sum())
        count.label_squares += float(values @ values)
        return Matrix.of_dense(values[:, None])

    def statistics(self) -> Statistics:
        """All ranks call this together, after reading."""
        reader, group = self._reader, self._group
        own = {**asdict(self._count), "labels": self._spellings.seen, "type": reader.label_type}
        own["incomplete"] = reader.incomplete_rows
        reports = group.gather(
            Message(own, {"nodes": self._nodes, "rows": self._rows, "indices": self._index_counts})
        )
        merged, fitted = {}, None
        if group.leads:
            fitted = self._fitted(reports)
            merged = asdict(self._merge([each.fields for each in reports], fitted))
        agreed = group.broadcast(Message(merged)).fields
        stats = replace(Statistics(**agreed), schema=Schema(**agreed["schema"]), fitted=fitted)
        if classes := stats.schema.classes:
            self._class_numbers = labels.class_numbers(self._spellings.seen, classes)
        return stats

    def settle(self, targets: Matrix) -> Targets:
        """Provisional targets as the final ones."""
        if self._class_numbers is None:
            return targets.values.astype(np.float64)
        if self._reader.labels == "lists":
            return replace(targets, columns=self._class_numbers[targets.columns].astype(np.uint32))
        return self._class_numbers.astype(np.float64)[targets.values.astype(np.intp)]

    def _fitted(self, reports: list[Message]) -> FittedRows:
        holdout = self._reader.holdout if self._reader.holds_out else None
        return FittedRows(
            list(map(signature, self._reader.data.label_files)),
            holdout.fraction if holdout else None,
            holdout.seed if holdout else 0,
            sketch([each.arrays["nodes"] for each in reports]),
            np.sum([each.arrays["indices"] for each in reports], axis=0),
            sketch([each.arrays["rows"] for each in reports]),
            self._reader.data.vector_ids,
        )

    def _first_index(self, has_index_0: bool) -> int:
        reader, given = self._reader, self._reader.data.index_base
        if reader.form != "libsvm":
            self._progress.no_effect("on data that is not LIBSVM text", index_base=given)
            return 0
        if given == 1 and has_index_0:
            raise InputError(f"{reader.data.name} has the index 0: drop --index-base 1")
        return int(not has_index_0) if given is None else given

    def _merge(self, reports: list[dict[str, Any]], fitted: FittedRows) -> Statistics:
        reader, name = self._reader, self._reader.data.name
        rows_by_rank = [report["rows"] for report in reports]
        if not (rows := sum(rows_by_rank)):
            remedy = "give some the split `train`" if reader.has_splits else "check the file"
            remedy = "lower --holdout" if reader.holds_out else remedy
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
        first = self._first_index(bool(fitted.index_counts[0]))
        classes = labels.order_classes({each for report in reports for each in report["labels"]})
        if reader.labels == "lists":
            self._check_lists(classes, max(report["most_labels"] for report in reports))
        elif len(classes) == 1:
            raise InputError(
                f"{reader.data.labels or name}: every training row has the label "
                f"{clip(classes[0])}: a classifier needs two classes or more"
            )
        if len(classes) > labels.MAX_CLASSES:
            raise labels.too_many_classes(name)
        if (
            reader.labels == "classes"
            and not reader.are_classes
            and labels.look_like_measures(classes)
        ):
            raise InputError(
                f"{reader.data.labels or name} has {len(classes)} labels like "
                f"{clip_all(classes, 3)}: give --loss squared to fit them as numbers, or --loss "
                "logistic to fit them as classes"
            )
        label_type = next(report["type"] for report in reports if report["rows"])
        schema = Schema(
            reader.form, max(widths) - first, first, reader.columns, classes, label_type
        )
        mean = sum(report["label_sum"] for report in reports) / rows
        variance = sum(report["label_squares"] for report in reports) / rows - mean * mean
        findings = self._findings(classes)
        if incomplete := sum(report["incomplete"] for report in reports):
            findings["incomplete_rows"] = incomplete
        return Statistics(schema, rows_by_rank, mean, max(variance, 0.0) or 1.0, findings)

    def _check_lists(self, classes: list[str], most_labels: int) -> None:
        source = self._reader.data.labels or self._reader.data.name
        if len(classes) < 2:
            raise InputError(f"{source} has {len(classes)} label(s) in all: --multilabel needs two")
        if most_labels == 1:
            self._progress.warn(
                f"no row of {source} has several labels: for --multilabel give a list column, or "
                "a `node` column with a row for each of a node's labels"
            )

    def _findings(self, classes: list[str]) -> Summary:
        reader, warn = self._reader, self._progress.warn
        findings: Summary = {}
        if reader.holdout and reader.holds_out:
            findings["holdout"] = reader.holdout.fraction
        elif reader.holdout and not reader.may_have_splits:
            self._progress.no_effect("on data that has its own splits", holdout=True)
        if reader.form == "model":
            findings["unknown_nodes"] = reader.unknown_nodes
            if reader.unknown_nodes:
                warn(f"{reader.unknown_nodes} label(s) are for nodes that the model lacks")
        if reader.unused_columns:
            findings["unused_columns"] = reader.unused_columns
            self._progress.note(
                f"{reader.data.name}: not using {clip_all(reader.unused_columns)} as features"
            )
        if reader.form != "model" and not reader.data.format.text.exact_names:
            refuse_twins(classes, "classes", reader.data.name)
        return findings
