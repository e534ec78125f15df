"""Rows of features, dense or sparse, in the one form that the kernels read."""

from dataclasses import dataclass, replace

import numpy as np

from stages.core.runtime.arrays import owners_of, starts_of, take_lists

_NO_COLUMNS = np.zeros(0, np.uint32)


def narrowed(values: np.ndarray) -> np.ndarray:
    """The values as float32 if that loses nothing, which halves what a pass reads."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    return narrow if values.dtype == np.float32 or np.array_equal(narrow, values) else values.copy()


@dataclass(frozen=True)
class Matrix:
    """Compressed rows: row i is `values[starts[i]:starts[i + 1]]`. Dense rows list no columns."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    width: int

    @classmethod
    def of_dense(cls, rows: np.ndarray) -> "Matrix":
        count, width = rows.shape
        return cls(np.arange(count + 1) * width, _NO_COLUMNS, rows.reshape(-1), width)

    @classmethod
    def of_nonzeros(cls, rows: np.ndarray) -> "Matrix":
        owners, columns = np.divmod(np.flatnonzero(rows != 0), rows.shape[1])
        starts = owners.searchsorted(np.arange(len(rows) + 1))
        return cls(starts, columns.astype(np.uint32), rows[owners, columns], rows.shape[1])

    @classmethod
    def joined(cls, parts: list["Matrix"], width: int) -> "Matrix":
        """Empties `parts` as it copies them, so that the rows are not in memory twice."""
        starts = np.zeros(1 + sum(map(len, parts)), np.int64)
        columns = np.empty(sum(len(part.columns) for part in parts), np.uint32)
        dtype = np.result_type(np.float32, *{part.values.dtype for part in parts})
        values = np.empty(sum(len(part.values) for part in parts), dtype)
        row = 0
        parts.reverse()
        while parts:
            part, at = parts.pop(), starts[row]
            starts[row : row + len(part) + 1] = at + part.starts
            columns[at : at + len(part.columns)] = part.columns
            values[at : at + len(part.values)] = part.values
            row += len(part)
        return cls(starts, columns, values, width)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.starts, self.columns, self.values

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays)

    @property
    def is_dense(self) -> bool:
        return len(self.columns) < len(self.values)

    def dense_rows(self, rows: np.ndarray) -> np.ndarray:
        return self.take(rows).dense(np.float64)

    def dense(self, dtype: type = np.float32) -> np.ndarray:
        if self.is_dense:
            return self.values.reshape(-1, self.width).astype(dtype, copy=False)
        dense: np.ndarray = np.zeros((len(self), self.width), dtype)
        dense[owners_of(self.starts), self.columns] = self.values
        return dense

    def take(self, rows: np.ndarray) -> "Matrix":
        if self.is_dense:
            return Matrix.of_dense(self.values.reshape(-1, self.width).take(rows, axis=0))
        starts, places = take_lists(self.starts, rows)
        return Matrix(starts, self.columns[places], self.values[places], self.width)

    def with_unit_rows(self) -> "Matrix":
        """A row of zeros stays as it is."""
        owners = owners_of(self.starts)
        lengths = np.sqrt(np.bincount(owners, np.square(self.values, dtype=np.float64)))
        values = self.values / np.where(lengths > 0, lengths, 1)[owners]
        return replace(self, values=values.astype(self.values.dtype))

    def within(self, first: int, width: int) -> "Matrix":
        """Sparse rows with column `first` as column 0, less the values past `width` columns."""
        if self.is_dense:
            return self
        columns = self.columns - np.uint32(first)
        if self.width - first <= width:
            return replace(self, columns=columns, width=width)
        keep = columns < width
        return Matrix(starts_of(keep)[self.starts], columns[keep], self.values[keep], width)
