"""A user's Parquet file, read in blocks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from stages.core.runtime.errors import InputError
from stages.core.runtime.share import WHOLE, Share
from stages.core.tables.block import Block
from stages.core.tables.paths import open_random

_RANGE = "\0range"


def open_parquet(path: Path) -> pq.ParquetFile:
    # Unbuffered, a column is read a whole row group at a time, however large that is.
    options = {"buffer_size": 1 << 20, "pre_buffer": False, "arrow_extensions_enabled": True}
    return pq.ParquetFile(open_random(path), **options)


def _plain(column: pa.Array) -> pa.Array:
    """In a type that all of Arrow's functions take."""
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


def _pandas_index(schema: pa.Schema) -> Any:
    """A column's name, a description of a range, or None."""
    with suppress(ValueError, TypeError, KeyError):
        (index,) = schema.pandas_metadata["index_columns"]
        if index in schema.names or all(type(index[key]) is int for key in ("start", "step")):
            return index
    return None


class ParquetTable:
    def __init__(self, path: Path, block_bytes: int) -> None:
        self.source = str(path)
        self.skipped_lines = 0
        with self._damage_reported():
            self._file = open_parquet(path)
            self.schema = self._file.schema_arrow
            names = self.schema.names
            # pandas stores an unnamed index as a column.
            self._names = [name for name in names if not name.startswith("__index_level_")]
            first = next(self._file.iter_batches(200, columns=self._names), None)
            columns = [_plain(column) for column in first.columns] if first else []
        if len(set(names)) < len(names):
            raise InputError(f"{path} has two columns of one name: rename one")
        self.header: list[str] | None = list(self._names)
        self.width = len(self._names)
        self.sample = [list(row) for row in zip(*map(_as_text, columns), strict=True)]
        row_bytes = sum(column.nbytes for column in columns) // len(first or [0])
        self._block_rows = max(1, block_bytes // max(32, row_bytes))
        self._index = _pandas_index(self.schema)

    @property
    def index_name(self) -> str | None:
        """The name of the index that pandas wrote: empty if unnamed, and None if there is none."""
        if isinstance(self._index, dict):
            return str(self._index.get("name") or "")
        return self._index and ("" if self._index.startswith("__index_level_") else self._index)

    def use_index(self, name: str) -> None:
        """Make the index a column of this name. pandas keeps a range in the metadata alone."""
        assert self.header is not None and self._index is not None
        if self._index in self._names:
            self.header[self._names.index(self._index)] = name
            return
        self._names.append(_RANGE if isinstance(self._index, dict) else self._index)
        self.header.append(name)
        self.width += 1
        self.sample = [[*row, ""] for row in self.sample]

    def blocks(self, columns: Sequence[int], share: Share = WHOLE) -> Iterator[Block]:
        names, file = [self._names[index] for index in columns], self._file
        stored = [name for name in names if name != _RANGE] or self._names[:1]
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        starts = np.cumsum([0, *sizes])
        low, high = share.span(int(starts[-1]))
        first = int(starts.searchsorted(low, "right")) - 1
        row = int(starts[first])
        with self._damage_reported():
            for batch in file.iter_batches(self._block_rows, range(first, len(sizes)), stored):
                numbers = np.arange(max(row, low), min(row + len(batch), high))
                if len(numbers):
                    own = batch.slice(numbers[0] - row, len(numbers))
                    arrays = [
                        self._range(numbers) if name == _RANGE else _plain(own[name])
                        for name in names
                    ]
                    yield Block(self.source, "row", numbers + 1, arrays)
                if (row := row + len(batch)) >= high:
                    break
        file.close(force=True)

    def _range(self, rows: np.ndarray) -> pa.Array:
        assert isinstance(self._index, dict)
        return pa.array(self._index["start"] + self._index["step"] * rows)

    @contextmanager
    def _damage_reported(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise InputError(
                f"{self.source} is not a whole Parquet file ({error}): write or copy it again"
            ) from error
