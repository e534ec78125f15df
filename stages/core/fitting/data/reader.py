"""Reading DATA a block at a time, whatever its form."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.fitting.data import label_column
from stages.core.fitting.data.copies import signature
from stages.core.fitting.data.examples import Examples, merged
from stages.core.fitting.data.holdout import Holdout
from stages.core.fitting.data.label_column import MAX_MAGNITUDE
from stages.core.fitting.data.libsvm import read_libsvm
from stages.core.fitting.data.model_nodes import other_nodes
from stages.core.fitting.data.source import Data
from stages.core.fitting.data.table_columns import DataTable, open_data
from stages.core.graph.labels import Labels
from stages.core.graph.model import Model
from stages.core.graph.node_tables import NodeTables
from stages.core.graph.options import SPLITS
from stages.core.graph.vector_tables import stacked
from stages.core.runtime.errors import InputError
from stages.core.runtime.feature_rows import Matrix, narrowed
from stages.core.runtime.memory import BLOCK_BYTES, LEAST_MEMORY, block_rows
from stages.core.runtime.share import WHOLE, Share
from stages.core.storage.spill import Scratch
from stages.core.tables.block import Block, is_list
from stages.core.tables.faults import NoRowsError
from stages.core.tables.files import is_libsvm
from stages.core.tables.lines import CODECS, byte_range, count_lines, read_chunks
from stages.core.tables.rows import COPIED
from stages.core.tables.splits import split_number, split_numbers
from stages.core.tables.words import role_of


@dataclass
class Reader:
    """One pass over a share of DATA. The last fields hold what the pass has found so far.

    `labels` is "classes", "lists", "numbers", or None to do without. `split` applies to a file that
    has such a column, or that `holdout` divides. `columns` are the features of a table, by name;
    None takes all that it has. `remedy` is for a row with several labels.
    """

    data: Data
    labels: str | None
    split: str | None
    share: Share = WHOLE
    scratch: Path | None = None
    columns: list[str] | None = None
    holdout: Holdout | None = None
    remedy: str = "keep one label, as the fit has one for each row"
    unit: bool = False
    with_readable_names: bool = False
    # Whether the user has said that labels are classes, and that a holdout may give way to splits.
    are_classes: bool = False
    may_have_splits: bool = False
    dense_width: int = 0
    form: str = ""
    label_type: str = "string"
    has_splits: bool = False
    holds_out: bool = False
    undivided_files: list[Path] = field(default_factory=list)
    unused_columns: list[str] = field(default_factory=list)
    unknown_nodes: int = 0
    incomplete_rows: int = 0
    _in_lists: bool = False
    _rows_read: int = 0

    def __iter__(self) -> Iterator[Examples]:
        for each in self._as_given():
            yield each._replace(features=each.features.with_unit_rows()) if self.unit else each

    def _as_given(self) -> Iterator[Examples]:
        if self.data.is_model:
            self.form = "model"
            yield from self._from_model(Model.open(self.data.path))
            return
        if self.labels == "lists" and self._has_a_row_for_each_label():
            yield from merged(lambda: self._from_files(WHOLE), self.share)
        else:
            yield from self._from_files(self.share)

    def _has_a_row_for_each_label(self) -> bool:
        if is_libsvm(self.data.label_files[0], self.data.encoding):
            return False
        first = next(self._from_files(WHOLE), None)
        return bool(first and first.keys and not self._in_lists)

    def _from_files(self, share: Share) -> Iterator[Examples]:
        self.incomplete_rows, files = 0, self.data.label_files
        for path, keys in zip(files, self.data.keys, strict=True):
            if keys.get("split") == "":
                raise InputError(
                    f"{path} is named for no split, among files that are: give only the files to "
                    "use, or name their folders split=train and split=test"
                )
            form = "libsvm" if is_libsvm(path, self.data.encoding) else "table"
            if self.form not in ("", form):
                raise InputError(f"{self.data.name} mixes LIBSVM files and tables: keep one kind")
            self.form = form
            read = self._from_libsvm if form == "libsvm" else self._from_table
            with suppress(*[NoRowsError] * (len(files) > 1)):
                yield from read(path, keys, share)

    def _held_out_file(self, path: Path, has_splits: bool) -> str | None:
        """Notes how the file is divided, and gives its signature if that is by the holdout."""
        file = signature(path) if self.holdout and not has_splits else None
        divides = bool(self.holdout and file in self.holdout.files)
        self.holds_out |= divides
        self.has_splits |= has_splits or divides
        if not (has_splits or divides):
            self.undivided_files.append(path)
        return file if divides else None

    def _from_libsvm(self, path: Path, keys: dict[str, str], share: Share) -> Iterator[Examples]:
        if self.data.unlabelled:
            raise InputError(f"{self.data.name} is LIBSVM text, not a table: drop --unlabelled")
        split = keys.get("split")
        file = self._held_out_file(path, has_splits=split is not None)
        if split is not None and self.split and split_number(split) != SPLITS.index(self.split):
            return

        def read(share: Share, part: range | None, line: int = 1) -> Iterator[Examples]:
            for block, features in read_libsvm(path, share, part, line, True, self.data.encoding):
                examples = self._checked(block, features, {})
                if self.holdout and file and self.split:
                    splits = self.holdout.splits_of_places(file, block.numbers_in_file)
                    examples = examples.take(np.flatnonzero(splits == SPLITS.index(self.split)))
                if len(examples.features):
                    yield examples

        if share == WHOLE or path.suffix.lower() in CODECS or self.data.encoding:
            yield from read(share, None)
            return
        part = byte_range(path, share)
        if file:
            yield from read(WHOLE, part, _line_at(path, part.start))
            return
        try:
            yield from read(WHOLE, part)
        except InputError:
            # Only an error needs the true numbers of the lines, so they are counted now.
            for _ in read(WHOLE, part, _line_at(path, part.start)):
                pass
            raise

    def _from_table(self, path: Path, keys: dict[str, str], share: Share) -> Iterator[Examples]:
        table = open_data(self.data, path, keys, bool(self.labels), self.columns)
        self.columns, self.unused_columns = self.columns or table.features, table.unused
        file = self._held_out_file(path, has_splits="split" in table.rows.roles)
        for block in table.rows.blocks(share):
            if self.split and (splits := self._splits(block, table, file)) is not None:
                block = block.filter(splits == SPLITS.index(self.split))
            numbers = self._rows_read + np.arange(len(block))
            self._rows_read += len(block)
            if "label" in block and self.data.unlabelled:
                is_missing = _is_missing(block["label"])
                block, numbers = block.filter(is_missing), numbers[is_missing]
            elif self.labels and table.rows.flags.drop_incomplete:
                is_missing = _is_missing(block["label"])
                block = block.filter(~is_missing)
                self.incomplete_rows += int(is_missing.sum())
            if not len(block):
                continue
            rows = stacked(block, table.values, None, ", or choose with --feature-columns")
            if rows.shape[1] != (width := self.dense_width or rows.shape[1]):
                raise block.error(0, f"{rows.shape[1]} features, not {width}: give each as many")
            self.dense_width = width
            names = {role.removeprefix(COPIED): block[role] for role in table.keys}
            if self.data.unlabelled and not names:
                names = {"row": pa.array(numbers)}
            yield self._checked(block, Matrix.of_dense(narrowed(rows)), names)
        self.incomplete_rows += table.rows.table.counts["incomplete_rows"]

    def _splits(self, block: Block, table: DataTable, file: str | None) -> np.ndarray | None:
        """Each row's split: by its column, or by the holdout of its name or else its place."""
        if "split" in block:
            return split_numbers(block)
        if not (self.holdout and file):
            return None
        for role in table.keys:
            if role_of(title := role.removeprefix(COPIED)) == "node":
                return self.holdout.splits_of_names(block.text(COPIED + title))
        return self.holdout.splits_of_places(file, block.numbers_in_file)

    def _checked(self, block: Block, features: Matrix, keys: dict[str, pa.Array]) -> Examples:
        if features.values.dtype == np.float64:
            huge = np.flatnonzero(np.abs(features.values) > MAX_MAGNITUDE)
            if len(huge):
                row = int(features.starts.searchsorted(huge[0], "right")) - 1
                raise block.error(row, f"a value is past the limit of {MAX_MAGNITUDE:g}: mend it")
        if self.labels is None:
            return Examples(features, None, keys)
        kind = block["label"].type
        self._in_lists = is_list(kind)
        self.label_type = str(kind.value_type if self._in_lists else kind)
        if self.labels == "numbers":
            labels = label_column.as_numbers(block)
        elif self.labels == "lists":
            labels = label_column.as_lists(block, commas=self.form == "libsvm")
        else:
            labels = label_column.as_classes(block, self.form == "libsvm", self.remedy)
        return Examples(features, labels, keys)

    def _from_model(self, model: Model) -> Iterator[Examples]:
        step, wanted = block_rows(4 * model.dim), self.data.node_type
        for nodes, names, labels in self._nodes(model):
            types = model.layout.type_of(nodes)
            keys = {"node": names, **model.types.columns(types)}
            if self.with_readable_names and model.names.has_readable:
                keys["name"] = model.names.take(nodes, "name")
            rows = np.arange(len(nodes)) if wanted is None else np.flatnonzero(types == wanted)
            for start in range(0, len(rows), step):
                own = rows[start : start + step]
                yield Examples(
                    Matrix.of_dense(model.without_noise(nodes[own], model.take(nodes[own]))),
                    None if labels is None else labels.take(own),
                    {name: column.take(own) for name, column in keys.items()},
                )

    def _nodes(self, model: Model) -> Iterator[tuple[np.ndarray, pa.Array, pa.Array | None]]:
        if self.data.labels and not self.data.unlabelled:
            yield from self._labelled_nodes(model)
            return
        if not self.data.labels and (self.labels or self.data.unlabelled):
            raise InputError(f"{self.data.name} is a MODEL: give its nodes' --labels")
        labelled = [np.zeros(0, np.int64)]
        if self.data.labels:
            labelled += [nodes for nodes, _, _ in self._labelled_nodes(model)]
        for nodes, names in other_nodes(model, np.concatenate(labelled), self.data.node_type):
            yield nodes, names, None

    def _labelled_nodes(self, model: Model) -> Iterator[tuple[np.ndarray, pa.Array, pa.Array]]:
        numeric, earlier = self.labels == "numbers", 0
        with closing(Scratch(self.scratch or Path(tempfile.gettempdir()))) as scratch:
            data, nodes = self.data, model.names
            assert data.labels
            tables, earlier_spec = (
                NodeTables.of(model, data.format.text),
                data.earlier.label_columns,
            )
            reading = replace(
                tables.reading,
                text=data.earlier.text.over(tables.reading.text),
                label_columns=(*filter(None, [earlier_spec]), *tables.reading.label_columns),
            )
            given = [([data.labels], data.format.label_columns)]
            kind, tables = self.labels or "classes", replace(tables, reading=reading)
            labels = Labels(given, tables, scratch, nodes.seed, kind, self.remedy, data.unlabelled)
            self.incomplete_rows = tables.incomplete.total() * (self.share.reader == 0)
            self.label_type = str(labels.type)
            held_out = [self._held_out_file(file, labels.has_splits) for file in data.label_files]
            for found in labels.join(nodes, LEAST_MEMORY):
                rows = np.arange(len(found.nodes))
                if self.split and self.holdout and any(held_out):
                    splits = self.holdout.splits_of_names(found.names)
                    rows = rows[splits == SPLITS.index(self.split)]
                elif self.split:
                    rows = rows[pc.equal(found.splits, self.split).fill_null(True).to_numpy(False)]
                own, earlier = rows[self.share.round_robin(earlier, len(rows))], earlier + len(rows)
                texts = found.labels.take(own)
                yield (
                    found.nodes[own],
                    found.names.take(own),
                    texts.cast(pa.float64()) if numeric else texts,
                )
            self.unknown_nodes = labels.summary["unknown_nodes"]


def _line_at(path: Path, offset: int) -> int:
    return 1 + sum(count_lines(data) for _, data in read_chunks(path, BLOCK_BYTES, range(offset)))


def _is_missing(labels: pa.Array) -> np.ndarray:
    if not is_list(labels.type) and not pa.types.is_floating(labels.type):
        return pc.equal(labels.cast(pa.string()).fill_null(""), "").to_numpy(False)
    return labels.is_null(nan_is_null=True).to_numpy(False)
