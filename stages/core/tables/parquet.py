"""A user's Parquet file, read in blocks."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from stages.core.runtime.errors import InputError
from stages.core.runtime.share import Share
from stages.core.tables.block import Block
from stages.core.tables.faults import NoRowsError
from stages.core.tables.paths import open_random, read_fault, source_name
from stages.core.tables.table import SAMPLE_ROWS, Table

# Wide rows, such as vectors, are sampled by so many.
_FIRST_ROWS, _NARROW_ROW_BYTES = 200, 512


def open_parquet(path: Path) -> pq.ParquetFile:
    # Unbuffered, a column is read a whole row group at a time, however large that is.
    options = {"buffer_size": 1 << 20, "pre_buffer": False, "arrow_extensions_enabled": True}
    return pq.ParquetFile(open_random(path), **options)


def _plain(column: pa.Array) -> pa.Array:
    """In a type that all of Arrow's functions take."""
    if pa.types.is_dictionary(column.type):
        return _plain(column.dictionary_decode())
    if pa.types.is_string_view(column.type):
        return column.cast(pa.string())
    if pa.types.is_binary_view(column.type):
        return column.cast(pa.binary())
    if isinstance(column.type, pa.UuidType):
        return _uuid_text(column.storage)
    return column


def _uuid_text(column: pa.Array) -> pa.Array:
    raw = np.frombuffer(column.buffers()[1], np.uint8, 16 * len(column), 16 * column.offset)
    digits = np.frombuffer(raw.tobytes().hex().encode(), np.uint8).reshape(-1, 32)
    dashed = np.ascontiguousarray(np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1))
    texts = pa.Array.from_buffers(pa.binary(36), len(column), [None, pa.py_buffer(dashed)])
    return pc.if_else(column.is_valid(), texts.cast(pa.binary()).cast(pa.string()), None)


def _as_text(column: pa.Array) -> list[str]:
    try:
        return column.cast(pa.string()).fill_null("").to_pylist()
    except pa.ArrowException:
        return [""] * len(column)


def _pandas_index(schema: pa.Schema) -> list[Any]:
    """For each level, a column's name or the description of a range."""
    with suppress(ValueError, TypeError, KeyError):
        return [
            level
            for level in schema.pandas_metadata["index_columns"]
            if level in schema.names or all(type(level[key]) is int for key in ("start", "step"))
        ]
    return []


def _title(column: Any) -> str:
    if isinstance(column, dict):
        return str(column.get("name") or "")
    return "" if column.startswith("__index_level_") else column


class ParquetTable(Table):
    """pandas stores its index last, or a range in the metadata alone. Here it comes first."""

    def __init__(self, path: Path, block_bytes: int) -> None:
        self._path = path
        with self._damage_reported("at its top"):
            self._file = open_parquet(path)
            self.schema = self._file.schema_arrow
            names = self.schema.names
            if len(set(names)) < len(names):
                raise InputError(f"{source_name(path)} has two columns of one name: rename one")
            index = _pandas_index(self.schema) or [name for name in names if not _title(name)]
            self._columns = [*index, *(name for name in names if name not in index)]
            first = next(self._file.iter_batches(_FIRST_ROWS), None)
            if not first:
                raise NoRowsError(f"{source_name(path)} is empty: it needs a row of data")
            row_bytes = max(32, first.nbytes // len(first))
            if len(first) == _FIRST_ROWS and row_bytes < _NARROW_ROW_BYTES:
                first = next(self._file.iter_batches(SAMPLE_ROWS))
        rows, titles = np.arange(len(first)), list(map(_title, self._columns))
        sample = [_as_text(_column(first, each, rows)) for each in self._columns]
        super().__init__(source_name(path), titles, sample, index_levels=len(index))
        self._block_rows = max(1, block_bytes // row_bytes)

    def _read(self, columns: dict[str, int], share: Share) -> Iterator[Block]:
        wanted, file = {role: self._columns[at] for role, at in columns.items()}, self._file
        stored = list({each for each in wanted.values() if isinstance(each, str)})
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        starts = np.cumsum([0, *sizes])
        low, high = share.span(int(starts[-1]))
        first = int(starts.searchsorted(low, "right")) - 1
        row, stored = int(starts[first]), stored or self.schema.names[:1]
        batches = file.iter_batches(self._block_rows, range(first, len(sizes)), stored)
        while row < high:
            with self._damage_reported(f"after row {row}"):
                batch = next(batches)
            if len(rows := np.arange(max(row, low), min(row + len(batch), high))):
                own = batch.slice(rows[0] - row, len(rows))
                arrays = {role: _column(own, each, rows) for role, each in wanted.items()}
                yield Block(self.source, "row", rows + 1, arrays)
            row += len(batch)
        file.close(force=True)

    @contextmanager
    def _damage_reported(self, place: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise read_fault(self._path, place, error) from error
        except pa.ArrowException as error:
            raise InputError(
                f"{source_name(self._path)} is not a whole Parquet file ({error}): write or copy "
                "it again"
            ) from error


def _column(batch: pa.RecordBatch, column: Any, rows: np.ndarray) -> pa.Array:
    if isinstance(column, dict):
        return pa.array(column["start"] + column["step"] * rows)
    return _plain(batch[column])
