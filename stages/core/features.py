"""`--features` as blocks of (names, type, matrix), from a table, a MODEL, NPY or LIBSVM rows."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.graph.model import Model
from stages.core.graph.node_tables import NodeRows, NodeTables
from stages.core.graph.node_types import NodeTypes
from stages.core.graph.vector_tables import FeatureColumns, Vectors, feature_spec, read_vectors
from stages.core.runtime.errors import InputError
from stages.core.runtime.memory import BLOCK_BYTES
from stages.core.runtime.share import WHOLE
from stages.core.storage.artifact import is_artifact
from stages.core.tables.faults import without_flags
from stages.core.tables.files import Opener, is_libsvm
from stages.core.tables.options import TextFormat
from stages.core.tables.paths import local_copy
from stages.core.tables.roles import Roles

MAX_LIBSVM_FEATURES = 65_536
_TABLES = (".csv", ".tsv", ".parquet", ".vec", ".jsonl")


class FeatureFiles(NamedTuple):
    """The `--features` of a command, with its `--feature-columns` and its text flags."""

    paths: tuple[Path, ...]
    columns: str | None
    text: TextFormat


def is_unnamed(path: Path, encoding: str | None) -> bool:
    """Whether the file has rows but no names."""
    return path.is_file() and (path.suffix.lower() == ".npy" or is_libsvm(path, encoding))


def names_beside(path: Path) -> list[Path]:
    """The file that names such rows, as `gemb export` writes it, if there is one."""
    names = path.with_suffix(".names.tsv")
    return (
        [names] if path.is_file() and path.suffix.lower() not in _TABLES and names.exists() else []
    )


def read_features(path: Path, tables: NodeTables, columns: FeatureColumns) -> Vectors:
    types = tables.types
    if is_artifact(path):
        return _from_model(Model.open(path), types)
    if not is_unnamed(path, tables.flags.over(tables.reading.text).encoding):
        return read_vectors(path, tables, columns)
    rows = _npy_rows(path) if path.suffix.lower() == ".npy" else _libsvm_rows(path)
    if names := names_beside(path):
        return _named(rows, path, names[0], tables)
    if not types.shared_names:
        raise InputError(
            f"{path} does not name its rows, and here each {types.column} has its own names: "
            f"list each row's node and {types.column} in {path.with_suffix('.names.tsv')}"
        )
    return _numbered(rows, types.unstated)


def _from_model(model: Model, types: NodeTypes) -> Vectors:
    """Types are matched by their names. Nodes of a type that the graph lacks are passed over."""
    if not types.named and model.types.are_sides != types.are_sides:
        raise InputError(f"--features {model.path}: it and this graph must both be --bipartite")
    by_type = not types.shared_names and model.types.column == types.column
    for node_type, first, names, vectors in model.named_blocks(BLOCK_BYTES):
        vectors = model.without_noise(np.arange(first, first + len(names)), vectors)
        if not by_type:
            yield names, types.unstated, vectors
        elif (name := model.types.names[node_type]) in types.names:
            yield names, types.names.index(name), vectors


def _npy_rows(path: Path) -> Iterator[np.ndarray]:
    with local_copy(path) as file:
        yield from _mapped_rows(file, path)


def _mapped_rows(file: Path, path: Path) -> Iterator[np.ndarray]:
    def mapped() -> np.ndarray:
        """The file is mapped anew for each block, so that the pages which were read are let go."""
        return np.load(file, mmap_mode="r", allow_pickle=False)

    try:
        shape, kind = mapped().shape, mapped().dtype.kind
    except (ValueError, EOFError, AttributeError) as error:
        raise InputError(f"{path} is not a whole NPY file of numbers: save it again") from error
    if len(shape) != 2 or not all(shape) or kind not in "biuf":
        raise InputError(f"{path} is not a matrix of numbers: give one row for each node")
    step = max(1, BLOCK_BYTES // (4 * shape[1]))
    for start in range(0, shape[0], step):
        with np.errstate(over="ignore"):
            rows = np.array(mapped()[start : start + step], np.float32, order="C")
        if not (finite := np.isfinite(rows).all(axis=1)).all():
            row = start + int(finite.argmin())
            raise InputError(
                f"{path}, row {row} (from 0): a value is not a finite float32: mend it"
            )
        yield rows


def _libsvm_rows(path: Path) -> Iterator[np.ndarray]:
    """Labels are ignored. A first pass finds the width, and whether indices start at 0."""
    from stages.core.fitting.data.libsvm import read_libsvm

    first, width = 1, 0
    for block, matrix in read_libsvm(path, WHOLE, None, 1):
        first, width = min(first, int(matrix.columns.min(initial=1))), max(width, matrix.width)
        wrong = (matrix.columns > MAX_LIBSVM_FEATURES) | (abs(matrix.values) > np.finfo("f").max)
        if wrong.any():
            raise block.error(
                int(matrix.starts.searchsorted(wrong.argmax(), "right")) - 1,
                f"features are stored as dense float32, with indices up to {MAX_LIBSVM_FEATURES}: "
                "hash them into fewer, or scale them",
            )
    if width <= first:
        raise InputError(f"{path} has no features: write rows like `0 7:0.5 9:2`")
    step = max(1, BLOCK_BYTES // (4 * width))
    for _, matrix in read_libsvm(path, WHOLE, None, 1):
        for start in range(0, len(matrix), step):
            part = matrix.take(np.arange(start, min(len(matrix), start + step)))
            rows = np.zeros((len(part), width - first), np.float32)
            owners = np.repeat(np.arange(len(part)), np.diff(part.starts))
            rows[owners, part.columns - first] = part.values
            yield rows


def _numbered(blocks: Iterator[np.ndarray], node_type: int) -> Vectors:
    row = 0
    for rows in blocks:
        yield pc.cast(np.arange(row, row := row + len(rows)), pa.string()), node_type, rows


def _open_names(path: Path, tables: NodeTables) -> NodeRows:
    """`gemb export` never quotes a name, so only the header can tell of another dialect."""
    flags = TextFormat(header=True, comments=False, exact_names=True)
    with without_flags():
        table = Opener(replace(flags, delimiter="tab", quotes=False)).open(path)
        if not set("".join(table.titles)).isdisjoint(',;|"'):
            table = Opener(flags).open(path)
        tables.take_keys(roles := Roles(table, feature_spec(None)))
    return replace(tables.rows(roles, {}), flags=flags)


def _named(blocks: Iterator[np.ndarray], path: Path, names: Path, tables: NodeTables) -> Vectors:
    keys, rest = _open_names(names, tables), np.zeros((0, 0))
    mismatch = InputError(f"{path} and {names} differ in their count of rows: write both again")
    for block in keys.blocks():
        done = 0
        while done < len(block):
            if not len(rest) and not len(rest := next(blocks, rest)):
                raise mismatch
            rows, rest = rest[: len(block) - done], rest[len(block) - done :]
            own = block.take(np.arange(done, done + len(rows)))
            for own_names, node_type, (matrix,) in keys.by_type(own, [rows]):
                yield own_names, node_type, matrix
            done += len(rows)
    if len(rest) or next(blocks, None) is not None:
        raise mismatch
