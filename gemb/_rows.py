"""Values that are no frame, for the keywords that take a row for each node or example."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gemb._columns import as_numpy, from_frame, is_column, names, table_of, vectors
from gemb._values import is_a, is_sparse

_BLOCK_VALUES = 1 << 22


def query_table(value: Any) -> pa.Table:
    if isinstance(value, Mapping):
        return table_of(value)
    if is_column(value):
        name = getattr(value, "name", None)
        return table_of({name if name and isinstance(name, str) else "node": names(value)})
    if is_sparse(value) or not isinstance(value, list | tuple | np.ndarray):
        raise ValueError("it does not hold queries: give a list of nodes")
    rows = value.tolist() if isinstance(value, np.ndarray) else list(value)
    if rows and all(isinstance(row, tuple | list) for row in rows):
        if all(len(row) == 1 for row in rows):
            rows = [node for (node,) in rows]
        elif all(len(row) == 2 and isinstance(row[1], str) for row in rows):
            heads, relations = map(list, zip(*rows, strict=True))
            return table_of({"head": names(heads), "relation": relations})
    return table_of({"node": names(rows)})


def node_list(value: Any) -> pa.Table:
    """Nodes with no values. A tuple among them is a node."""
    if isinstance(value, Mapping):
        return table_of(value)
    return table_of({"node": names(value if is_column(value) else list(value))})


def node_table(value: Any, title: str) -> pa.Table:
    """Each node with one value, like its `label`. With no ids, row i is node i."""
    if is_a(value, "pandas", "Series"):
        if value.index.nlevels > 1:
            return from_frame(value.to_frame(title))
        # An index like `film_id` tells the nodes' type.
        name = value.index.name
        key = name if name and isinstance(name, str) and name != title else "node"
        return table_of({key: names(value.index), title: value})
    if isinstance(value, Mapping):
        if "node" in value and all(np.ndim(each) for each in value.values()):
            return table_of(value)
        return table_of({"node": names(list(value)), title: list(map(as_numpy, value.values()))})
    if isinstance(value, list | tuple) and value and all(isinstance(row, tuple) for row in value):
        titles = ["node", title, "split"]
        if set(map(len, value)) not in ({2}, {3}) or (len(value[0]) == 3 and title != "label"):
            raise ValueError(f"its rows are not pairs: give each as (node, {title})")
        nodes, *rest = map(list, zip(*value, strict=True))
        return table_of(zip(titles, [names(nodes), *rest], strict=False))
    values = _one_each(value, title)
    return table_of({"node": np.arange(len(values)), title: values})


def _one_each(value: Any, title: str) -> Any:
    if isinstance(value, np.ndarray) and value.shape[1:] == (1,):
        return value[:, 0]
    if is_sparse(value) or not (is_column(value) or isinstance(value, list | tuple)):
        raise ValueError(f"it does not have one {title} for each row: give a 1-D array or a Series")
    return value


def vector_table(value: Any) -> pa.Table:
    if _has_ids(value):
        return node_table(value, "embedding")
    matrix = value.toarray() if is_sparse(value) else np.asarray(value)
    return table_of({"node": np.arange(len(matrix)), "embedding": vectors(matrix)})


def feature_rows(value: Any) -> Any:
    """A table or, where row i is node i, a matrix. The reader then wants a row for every node."""
    if _has_ids(value):
        return node_table(value, "features")
    matrix = value.tocsr() if is_sparse(value) else np.asarray(value)
    matrix = matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or not all(matrix.shape) or matrix.dtype.kind not in "biuf":
        raise ValueError("it is not a matrix of numbers: give a row of as many for each node")
    return matrix


def _has_ids(value: Any) -> bool:
    if isinstance(value, list | tuple) and value and isinstance(row := value[0], tuple):
        return len(row) == 2 and (isinstance(row[0], str) or np.ndim(row[1]) > 0)
    return isinstance(value, Mapping) or is_a(value, "pandas", "Series")


def write_npy(matrix: Any, path: Path) -> None:
    """A block at a time, since a sparse matrix may not fit in memory when it is dense."""
    header = {"descr": "<f4", "fortran_order": False, "shape": tuple(map(int, matrix.shape))}
    step = max(1, _BLOCK_VALUES // matrix.shape[1])
    with path.open("wb") as file, np.errstate(over="ignore"):
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, matrix.shape[0], step):
            block = matrix[start : start + step].astype("<f4")
            file.write((block.toarray() if is_sparse(block) else block).tobytes())


class SparseExamples:
    """DATA that stays sparse, as LIBSVM text whose indices start at 0."""

    def __init__(self, matrix: Any, labels: pa.Array | None) -> None:
        if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
            raise ValueError("it is not a matrix of numbers: give a row for each example")
        self._matrix = matrix.tocsr().astype(np.float64)
        self._matrix.sum_duplicates()
        self._labels = [""] * matrix.shape[0]
        if labels is not None:
            self._labels = [self._spell(each) for each in labels.to_pylist()]

    @staticmethod
    def _spell(label: Any) -> str:
        labels = label if isinstance(label, list) else [label]
        if any(each is None or not re.fullmatch(r"[^\s,:#]+", str(each)) for each in labels):
            raise ValueError(
                f"beside a sparse matrix a label cannot be {label!r}: give each row a number, or "
                "a word with no blank, comma, colon or #"
            )
        return ",".join(map(str, labels))

    def write(self, path: Path) -> None:
        matrix = self._matrix
        with path.open("w", encoding="utf-8") as file:
            for row, label in enumerate(self._labels):
                span = slice(*matrix.indptr[row : row + 2])
                entries = map("{}:{}".format, matrix.indices[span], matrix.data[span].tolist())
                # A blank line would be passed over, and shift the rows below it.
                print(label, " ".join(entries) or "0:0", file=file)


def examples(data: Any, labels: Any) -> Any:
    """DATA, with a label for each of its rows if those were given apart."""
    if labels is not None:
        are_pandas = is_a(data, "pandas", "DataFrame") and is_a(labels, "pandas", "Series")
        if are_pandas and not data.index.equals(labels.index):
            raise ValueError("its labels have another index: give both the same rows in one order")
        labels = table_of({"label": _one_each(labels, "label")})["label"]
    if is_sparse(data):
        _check_count(data.shape[0], labels)
        return SparseExamples(data, labels)
    if (table := from_frame(data)) is None:
        is_dict = isinstance(data, Mapping)
        table = table_of(data if is_dict else {"features": vectors(np.asarray(data))})
    if labels is None:
        return table
    _check_count(len(table := pa.table(table)), labels)
    return table.append_column("label", labels)


def _check_count(rows: int, labels: pa.Array | None) -> None:
    if labels is not None and len(labels) != rows:
        raise ValueError(f"it has {rows} rows and {len(labels)} labels: give one for each row")
