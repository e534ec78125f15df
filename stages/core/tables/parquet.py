"""A user's Parquet file, read in blocks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from stages.core.runtime.errors import InputError
from stages.core.runtime.share import WHOLE, Share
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

    def blocks(self, columns: Sequence[int], share: Share = WHOLE) -> Iterator[Block]:
        names, file = [self._names[index] for index in columns], self._file
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        starts = np.cumsum([0, *sizes])
        low, high = share.span(int(starts[-1]))
        first = int(starts.searchsorted(low, "right")) - 1
        row = int(starts[first])
        with self._damage_reported():
            for batch in file.iter_batches(self._block_rows, range(first, len(sizes)), names):
                numbers = np.arange(max(row, low), min(row + len(batch), high))
                if len(numbers):
                    own = batch.slice(numbers[0] - row, len(numbers))
                    yield Block(self.source, "row", numbers + 1, [own[name] for name in names])
                if (row := row + len(batch)) >= high:
                    break
        file.close()

    @contextmanager
    def _damage_reported(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise InputError(
                f"{self.source} is not a whole Parquet file ({error}): write or copy it again"
            ) from error
