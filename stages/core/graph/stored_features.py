"""A GRAPH's features: a table, or compressed sparse rows if they are wide and mostly 0."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.runtime.feature_rows import Matrix
from stages.core.runtime.memory import block_rows, blocks
from stages.core.storage.npy import GrowingNpy, NpyReader

DENSE_KEY = "features"
SPARSE_KEYS = ("feature-starts", "feature-columns", "feature-values")
_LEAST_SPARSE_WIDTH = 256
_MOST_SPARSE_SHARE = 0.1


def is_worth_compressing(width: int, values_a_row: float) -> bool:
    return width > _LEAST_SPARSE_WIDTH and values_a_row <= _MOST_SPARSE_SHARE * width


def has_features(graph: Graph) -> bool:
    return not graph.artifact.files.keys().isdisjoint((DENSE_KEY, *SPARSE_KEYS))


@dataclass(frozen=True)
class StoredFeatures:
    """`path_of` gives the file of a key."""

    path_of: Callable[[str], Path]
    nodes: int
    width: int
    is_sparse: bool

    @classmethod
    def of(cls, graph: Graph) -> "StoredFeatures | None":
        if not has_features(graph):
            return None
        width = graph.artifact.summary["features"]["dim"]
        return cls(graph.checked, graph.layout.nodes, width, DENSE_KEY not in graph.artifact.files)

    @property
    def keys(self) -> tuple[str, ...]:
        return SPARSE_KEYS if self.is_sparse else (DENSE_KEY,)

    @property
    def values_a_row(self) -> int:
        if not self.is_sparse:
            return self.width
        with NpyReader(self.path_of("feature-values")) as reader:
            return 1 + reader.shape[0] // self.nodes

    def read(self, start: int, stop: int) -> Matrix:
        if not self.is_sparse:
            return Matrix.of_dense(self._read(DENSE_KEY, start, stop))
        starts = self._read("feature-starts", start, stop + 1)
        columns, values = (self._read(key, *starts[[0, -1]]) for key in SPARSE_KEYS[1:])
        return Matrix(starts - starts[0], columns, values, self.width)

    def blocks(self) -> Iterator[tuple[int, Matrix]]:
        """(first node, rows) for all nodes."""
        for start, stop in blocks(0, self.nodes, block_rows(8 * self.values_a_row)):
            yield start, self.read(start, stop)

    def mapped(self) -> Matrix:
        """For rows that are taken at random. The system can drop the pages."""
        arrays = [np.asarray(np.load(self.path_of(key), mmap_mode="r")) for key in self.keys]
        if self.is_sparse:
            return Matrix(arrays[0], arrays[1], arrays[2], self.width)
        return Matrix.of_dense(arrays[0])

    def write(self, parts: Iterable[np.ndarray]) -> None:
        """Make the files, from the rows of all nodes in order."""
        with ExitStack() as stack:
            files: dict[str, GrowingNpy] = {}
            for key, array in self._arrays(parts):
                if key not in files:
                    files[key] = stack.enter_context(GrowingNpy(self.path_of(key), array))
                files[key].append(array)

    def _arrays(self, parts: Iterable[np.ndarray]) -> Iterator[tuple[str, np.ndarray]]:
        if not self.is_sparse:
            yield from ((DENSE_KEY, rows) for rows in parts)
            return
        written, column_type = 0, np.min_scalar_type(self.width - 1)
        yield "feature-starts", np.zeros(1, np.int64)
        for rows in map(Matrix.of_nonzeros, parts):
            arrays = written + rows.starts[1:], rows.columns.astype(column_type), rows.values
            yield from zip(SPARSE_KEYS, arrays, strict=True)
            written += len(rows.values)

    def _read(self, key: str, start: int, stop: int) -> np.ndarray:
        with NpyReader(self.path_of(key)) as reader:
            return reader.read(start, stop)


class ColumnSums:
    """Each column's count of values other than 0, their sum, and the sum of their squares."""

    def __init__(self, width: int) -> None:
        self.counts, self.sums, self.squares = np.zeros((3, width))
        self.filled_rows = 0

    def add(self, rows: Matrix) -> None:
        if rows.is_dense:
            table = rows.dense()
            self.counts += np.count_nonzero(table, axis=0)
            self.sums += table.sum(axis=0, dtype=np.float64)
            self.squares += np.einsum("ij,ij->j", table, table, dtype=np.float64)
            self.filled_rows += int(table.any(axis=1).sum())
            return
        values = rows.values.astype(np.float64)
        self.counts += np.bincount(rows.columns, minlength=rows.width)
        self.sums += np.bincount(rows.columns, values, rows.width)
        self.squares += np.bincount(rows.columns, values * values, rows.width)
        self.filled_rows += int(np.count_nonzero(np.diff(rows.starts)))

    @property
    def typical(self) -> np.ndarray:
        """The root mean square of each column's values that are not 0."""
        return np.sqrt(self.squares / np.maximum(self.counts, 1)).astype(np.float32)

    @property
    def rarity(self) -> np.ndarray:
        """Each column's inverse document frequency."""
        return (1 + np.log((1 + self.filled_rows) / (1 + self.counts))).astype(np.float32)
