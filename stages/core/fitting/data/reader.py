"""Reading DATA a block at a time, whatever its form."""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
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
from stages.core.fitting.data.matrix import Matrix, narrowed
from stages.core.fitting.data.model_nodes import other_nodes
from stages.core.fitting.data.source import Data
from stages.core.graph.labels import Labels, label_keys, open_part, split_numbers
from stages.core.graph.model import Model
from stages.core.graph.node_types import SIDES
from stages.core.graph.options import SPLITS
from stages.core.runtime.errors import InputError, clip, clip_all
from stages.core.runtime.memory import LEAST_MEMORY, block_rows
from stages.core.runtime.share import WHOLE, Share
from stages.core.storage.spill import Scratch
from stages.core.tables.block import Block, Table
from stages.core.tables.classes import is_list
from stages.core.tables.files import (
    BLOCK_BYTES,
    find_column,
    is_libsvm,
    open_table,
)
from stages.core.tables.lines import CODECS, byte_range, count_lines, read_chunks
from stages.core.tables.options import TextFormat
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
        if is_libsvm(self.data.label_files[0]):
            return False
        first = next(self._from_files(WHOLE), None)
        return bool(first and first.keys and not self._in_lists)

    def _from_files(self, share: Share) -> Iterator[Examples]:
        for path in self.data.label_files:
            form = "libsvm" if is_libsvm(path) else "table"
            if self.form not in ("", form):
                raise InputError(f"{self.data.name} mixes LIBSVM files and tables: keep one kind")
            self.form = form
            read = self._from_libsvm if form == "libsvm" else self._from_table
            yield from read(path, share)

    def _held_out_file(self, path: Path, has_splits: bool) -> str | None:
        """Notes how the file is divided, and gives its signature if that is by the holdout."""
        file = signature(path) if self.holdout and not has_splits else None
        divides = bool(self.holdout and file in self.holdout.files)
        self.holds_out |= divides
        self.has_splits |= has_splits or divides
        if not (has_splits or divides):
            self.undivided_files.append(path)
        return file if divides else None

    def _from_libsvm(self, path: Path, share: Share) -> Iterator[Examples]:
        if self.data.unlabelled:
            raise InputError(f"{self.data.name} is LIBSVM text, not a table: drop --unlabelled")
        split = label_keys(path, [self.data.path]).get("split")
        file = self._held_out_file(path, has_splits=split is not None)
        if split is not None and self.split:
            is_wanted = split_numbers(pa.array([split]))[0] == SPLITS.index(self.split)
            if not is_wanted:
                return

        def read(share: Share, part: range | None, line: int = 1) -> Iterator[Examples]:
            for block, features in read_libsvm(path, share, part, line, lists=True):
                examples = self._checked(block, features, {})
                if self.holdout and file and self.split:
                    splits = self.holdout.splits_of_places(file, block.numbers_in_file)
                    examples = examples.take(np.flatnonzero(splits == SPLITS.index(self.split)))
                if len(examples.features):
                    yield examples

        if share == WHOLE or path.suffix.lower() in CODECS:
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

    def _from_table(self, path: Path, share: Share) -> Iterator[Examples]:
        table = open_part(
            path, [self.data.path], partial(open_table, asked=TextFormat(header=True))
        )
        if not table:
            return
        header = table.header or []
        label, split = find_column(table, "label"), find_column(table, "split")
        if label is None and self.labels:
            raise InputError(
                f"{table.source} is neither LIBSVM text nor a table with a `label` column (its "
                f"first row has {clip_all(header)}): name that column `label`"
            )
        keys = [index for index, name in enumerate(header) if _is_key(table, index, name)]
        features = self._feature_columns(table, {label, split, *keys})
        file = self._held_out_file(path, has_splits=split is not None)
        node = next((index for index in keys if role_of(header[index]) == "node"), None)
        wanted = [*features, *keys, *(index for index in (split, label) if index is not None)]
        for block in table.blocks(wanted, share):
            splits = None
            if split is not None:
                splits = split_numbers(block.text(wanted.index(split), "split"))
            elif self.holdout and file and node is not None:
                splits = self.holdout.splits_of_names(block.text(wanted.index(node), "node"))
            elif self.holdout and file:
                splits = self.holdout.splits_of_places(file, block.numbers_in_file)
            if splits is not None and self.split:
                block = block.filter(splits == SPLITS.index(self.split))
            numbers = self._rows_read + np.arange(len(block))
            self._rows_read += len(block)
            if self.data.unlabelled and label is not None:
                is_missing = _is_missing(block.columns[-1])
                block, numbers = block.filter(is_missing), numbers[is_missing]
            if not len(block):
                continue
            parts = [_numbers(block, at, header[index]) for at, index in enumerate(features)]
            rows = np.column_stack(parts) if len(parts) > 1 else parts[0].reshape(len(block), -1)
            if rows.shape[1] != (width := self.dense_width or rows.shape[1]):
                raise block.error(0, f"{rows.shape[1]} features, not {width}: give each as many")
            self.dense_width = width
            names = {header[index]: block.columns[wanted.index(index)] for index in keys}
            if self.data.unlabelled and not names:
                names = {"row": pa.array(numbers)}
            yield self._checked(block, Matrix.of_dense(narrowed(rows)), names)

    def _feature_columns(self, table: Table, others: set[int | None]) -> list[int]:
        header = table.header or []
        # `trained` is what `gemb export` writes beside the vectors.
        names = {
            index: name.lower()
            for index, name in enumerate(header)
            if index not in others and name.lower() not in ("", "trained", "unnamed: 0")
        }
        places = {name: index for index, name in names.items()}
        if len(places) < len(names):
            raise InputError(f"{table.source} has two columns of one name: rename one")
        if self.columns is None:
            self.columns = [header[index] for index in names]
        if not self.columns:
            raise InputError(f"{table.source} has no features: add numeric columns")
        if missing := [name for name in self.columns if name.lower() not in places]:
            raise InputError(f"{table.source} lacks the column(s) {clip_all(missing)}: add them")
        used = [places[name.lower()] for name in self.columns]
        unused = sorted(set(range(len(header))) - set(used))
        self.unused_columns = [
            header[index] for index in unused if role_of(header[index]) not in ("label", "split")
        ]
        return used

    def _checked(self, block: Block, features: Matrix, keys: dict[str, pa.Array]) -> Examples:
        """The label is the block's last column."""
        if features.values.dtype == np.float64:
            huge = np.flatnonzero(np.abs(features.values) > MAX_MAGNITUDE)
            if len(huge):
                row = int(features.starts.searchsorted(huge[0], "right")) - 1
                raise block.error(row, f"a value is past the limit of {MAX_MAGNITUDE:g}: mend it")
        if self.labels is None:
            return Examples(features, None, keys)
        kind = block.columns[-1].type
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
            files, nodes, types = self.data.label_files, model.names, model.types
            kind, given, any_split = (
                self.labels or "classes",
                self.data.labels,
                self.data.unlabelled,
            )
            labels = Labels(files, scratch, types, nodes.seed, kind, self.remedy, given, any_split)
            self.label_type = str(labels.type)
            held_out = [self._held_out_file(file, labels.has_splits) for file in files]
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


def _is_key(table: Table, index: int, name: str) -> bool:
    if role_of(name) == "side":
        return all(row[index] in SIDES.names for row in table.sample)
    if name == "type":
        # `gemb export` writes this beside the vectors of a typed model.
        return {"node", "embedding"} <= set(table.header or [])
    return role_of(name) == "node"


def _is_missing(labels: pa.Array) -> np.ndarray:
    if not is_list(labels.type) and not pa.types.is_floating(labels.type):
        return pc.equal(labels.cast(pa.string()).fill_null(""), "").to_numpy(False)
    return labels.is_null(nan_is_null=True).to_numpy(False)


def _numbers(block: Block, index: int, name: str) -> np.ndarray:
    kind = block.columns[index].type
    single = getattr(kind, "value_type", kind) == pa.float32()
    return block.numbers(index, f"{clip(name)} value", np.float32 if single else np.float64)
