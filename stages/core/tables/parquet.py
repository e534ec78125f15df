"""A user's Parquet file, read in blocks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from stages.core.errors import InputError
from stages.core.tables.block import Block


def open_parquet(path: Path) -> pq.ParquetFile:
    # Unbuffered, a column is read a whole row group at a time, however large that is.
    return pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)


def _as_text(column: pa.Array) -> list[str]:
    try:
        return column.cast(pa.string()).fill_null("").to_pylist()
    except pa.ArrowException:
        return [""] * len(column)


class ParquetTable:
    def __init__(self, path: Path, block_bytes: int) -> None:
        self.source = str(path)
        self.skipped_lines = 0
        with self._damage_reported():
            self._file = open_parquet(path)
            names = self._file.schema_arrow.names
            # pandas stores an unnamed index as a column.
            self._names = [name for name in names if not name.startswith("__index_level_")]
            first = next(self._file.iter_batches(200, columns=self._names), None)
        if len(set(names)) < len(names):
            raise InputError(f"{path} has two columns of one name: rename one")
        self.header: list[str] | None = self._names
        self.width = len(self._names)
        texts = map(_as_text, first.columns if first else [])
        self.sample = [list(row) for row in zip(*texts, strict=True)]
        row_bytes = max(32, first.nbytes // len(first)) if first else 32
        self._block_rows = max(1, block_bytes // row_bytes)

    def blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        names = [self._names[index] for index in columns]
        row = 1
        with self._damage_reported():
            for batch in self._file.iter_batches(self._block_rows, columns=names):
                numbers = np.arange(row, row + len(batch))
                yield Block(self.source, "row", numbers, [batch.column(name) for name in names])
                row += len(batch)
        self._file.close()

    @contextmanager
    def _damage_reported(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise InputError(
                f"{self.source} is not a whole Parquet file ({error}): write or copy it again"
            ) from error
