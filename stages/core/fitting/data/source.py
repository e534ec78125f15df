"""Reading DATA a block at a time, whatever its form."""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.fitting.data.libsvm import read_libsvm
from stages.core.fitting.data.matrix import Matrix, narrowed
from stages.core.graph.graph import SPLITS
from stages.core.graph.labels import Labels, split_numbers
from stages.core.graph.layout import SIDE_NAMES
from stages.core.graph.model import Model
from stages.core.runtime.errors import InputError, clip, clip_all
from stages.core.runtime.share import WHOLE, Share
from stages.core.storage.artifact import is_artifact
from stages.core.storage.spill import Scratch
from stages.core.tables.block import Block, Table
from stages.core.tables.dialect import TextFormat
from stages.core.tables.files import (
    BLOCK_BYTES,
    find_column,
    fingerprint,
    is_libsvm,
    list_files,
    open_table,
)
from stages.core.tables.lines import CODECS, byte_range, count_lines, read_chunks, source_name
from stages.core.tables.words import role_of

# Beyond this, a sum of squares could overflow.
MAX_MAGNITUDE = 1e100
_NOT_A_LABEL = r"(?i)^(|[+-]?(nan|inf|infinity))$"
_JOIN_BYTES = 64 << 20


class Examples(NamedTuple):
    """`labels` are text, or float64 for a regression. `keys` are the columns that name rows."""

    features: Matrix
    labels: pa.Array | None
    keys: dict[str, pa.Array]


@dataclass(frozen=True)
class Data:
    """The DATA and `--labels` of a command."""

    path: Path
    labels: Path | None = None

    @property
    def name(self) -> str:
        return source_name(self.path)

    @property
    def is_model(self) -> bool:
        return is_artifact(self.path)

    def fingerprints(self) -> dict[str, Any]:
        """Also checks that the two go together."""
        if not self.is_model:
            if self.labels:
                raise InputError(
                    f"--labels goes with a MODEL, and {self.name} has its own: drop it"
                )
            return {"data": fingerprint(list_files([self.path]))}
        prints: dict[str, Any] = {"data": Model.open(self.path).artifact.fingerprint}
        if self.labels:
            prints["labels"] = fingerprint(list_files([self.labels]))
        return prints


@dataclass
class Reader:
    """One pass over a share of DATA. The last fields hold what the pass has found so far.

    `labels` is "classes", "numbers", or None to do without. `split` applies if there is such a
    column. `columns` are the features of a table, by name; None takes all that it has.
    """

    data: Data
    labels: str | None
    split: str | None
    share: Share = WHOLE
    scratch: Path | None = None
    columns: list[str] | None = None
    dense_width: int = 0
    form: str = ""
    label_type: str = "string"
    has_splits: bool = False
    unused_columns: list[str] = field(default_factory=list)
    unknown_nodes: int = 0

    def __iter__(self) -> Iterator[Examples]:
        if self.data.is_model:
            self.form = "model"
            yield from self._from_model(Model.open(self.data.path))
            return
        for path in list_files([self.data.path]):
            form = "libsvm" if is_libsvm(path) else "table"
            if self.form not in ("", form):
                raise InputError(f"{self.data.name} mixes LIBSVM files and tables: keep one kind")
            self.form = form
            yield from self._from_libsvm(path) if form == "libsvm" else self._from_table(path)

    def _from_libsvm(self, path: Path) -> Iterator[Examples]:
        def read(share: Share, part: range | None, line: int = 1) -> Iterator[Examples]:
            for block, features in read_libsvm(path, share, part, line):
                yield self._checked(block, features, {})

        if self.share == WHOLE or path.suffix.lower() in CODECS:
            yield from read(self.share, None)
            return
        part = byte_range(path, self.share)
        try:
            yield from read(WHOLE, part)
        except InputError:
            # Only an error needs the true numbers of the lines, so they are counted now.
            before = read_chunks(path, BLOCK_BYTES, range(part.start))
            for _ in read(WHOLE, part, 1 + sum(count_lines(data) for _, data in before)):
                pass
            raise

    def _from_table(self, path: Path) -> Iterator[Examples]:
        table = open_table(path, TextFormat(header=True))
        header = table.header or []
        label, split = find_column(table, "label"), find_column(table, "split")
        if label is None and self.labels:
            raise InputError(
                f"{table.source} is neither LIBSVM text nor a table with a `label` column (its "
                f"first row has {clip_all(header)}): name that column `label`"
            )
        keys = [index for index, name in enumerate(header) if _is_key(table, index, name)]
        features = self._feature_columns(table, {label, split, *keys})
        self.has_splits |= split is not None
        wanted = [*features, *keys, *(index for index in (split, label) if index is not None)]
        for block in table.blocks(wanted, self.share):
            if split is not None and self.split:
                numbers = split_numbers(block.text(wanted.index(split), "split"))
                if not len(block := block.filter(numbers == SPLITS.index(self.split))):
                    continue
            parts = [_numbers(block, at, header[index]) for at, index in enumerate(features)]
            rows = np.column_stack(parts) if len(parts) > 1 else parts[0].reshape(len(block), -1)
            if rows.shape[1] != (width := self.dense_width or rows.shape[1]):
                raise block.error(0, f"{rows.shape[1]} features, not {width}: give each as many")
            self.dense_width = width
            names = {header[index]: block.columns[wanted.index(index)] for index in keys}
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
        self.label_type = str(block.columns[-1].type)
        if self.labels == "numbers":
            numbers = block.numbers(-1, "label", np.float64)
            if numbers.ndim > 1 or np.abs(numbers).max() > MAX_MAGNITUDE:
                raise InputError(f"{block.source}: give one label a row, below {MAX_MAGNITUDE:g}")
            return Examples(features, pa.array(numbers), keys)
        labels = block.text(-1, "label")
        distinct = labels.unique()
        if len(bad := distinct.filter(pc.match_substring_regex(distinct, _NOT_A_LABEL))):
            raise block.error(
                pc.index(labels, bad[0]).as_py(),
                f"the label is {clip(bad[0]) if bad[0].as_py() else 'missing'}: give the row its "
                "class, or drop it",
            )
        return Examples(features, labels, keys)

    def _from_model(self, model: Model) -> Iterator[Examples]:
        def examples(nodes: np.ndarray, names: pa.Array, labels: pa.Array | None) -> Examples:
            keys = {"node": names}
            if model.layout.bipartite:
                sides = nodes >= model.layout.sides[0]
                keys["side"] = pa.array(SIDE_NAMES).take(sides.astype(np.int8))
            return Examples(Matrix.of_dense(model.take(nodes)), labels, keys)

        step = max(1, BLOCK_BYTES // (4 * model.dim))
        for nodes, names, labels in self._nodes(model):
            for start in range(0, len(nodes), step):
                own = slice(start, start + step)
                yield examples(nodes[own], names[own], None if labels is None else labels[own])

    def _nodes(self, model: Model) -> Iterator[tuple[np.ndarray, pa.Array, pa.Array | None]]:
        if not self.data.labels:
            if self.labels:
                raise InputError(f"{self.data.name} is a MODEL: give its nodes' --labels")
            for _, start, names in model.names.batches():
                yield np.arange(start, start + len(names)), names, None
            return
        numeric, earlier = self.labels == "numbers", 0
        with closing(Scratch(self.scratch or Path(tempfile.gettempdir()))) as scratch:
            files, nodes = list_files([self.data.labels]), model.names
            labels = Labels(files, scratch, model.layout.bipartite, nodes.seed, numeric)
            self.has_splits, self.label_type = labels.has_splits, str(labels.type)
            for found in labels.join(nodes, _JOIN_BYTES):
                rows = np.arange(len(found.nodes))
                if self.split:
                    rows = rows[pc.equal(found.splits, self.split).fill_null(True).to_numpy(False)]
                own, earlier = rows[self.share.dealt(earlier, len(rows))], earlier + len(rows)
                texts = found.labels.take(own)
                yield (
                    found.nodes[own],
                    found.names.take(own),
                    texts.cast(pa.float64()) if numeric else texts,
                )
            self.unknown_nodes = labels.summary["unknown_nodes"]


def _is_key(table: Table, index: int, name: str) -> bool:
    if role_of(name) == "side":
        return all(row[index] in SIDE_NAMES for row in table.sample)
    return role_of(name) == "node"


def _numbers(block: Block, index: int, name: str) -> np.ndarray:
    kind = block.columns[index].type
    single = getattr(kind, "value_type", kind) == pa.float32()
    return block.numbers(index, f"{clip(name)} value", np.float32 if single else np.float64)
