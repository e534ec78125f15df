"""Python's columns and frames as Arrow's, and those as a Parquet file."""

import numbers
import sys
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gemb._values import is_a, name_of

# Only the reader knows which columns a call uses. So one that cannot be converted keeps its place
# as a struct with a field of this name, which no role accepts and the reader's error quotes.
UNREADABLE = "unreadable"
_CANNOT = (pa.ArrowException, ValueError, TypeError, OverflowError)


def as_numpy(value: Any) -> Any:
    """A tensor or a `numpy.matrix` as an array, and anything else as it is."""
    if is_a(value, "torch", "Tensor"):
        return value.numpy(force=True)
    return np.asarray(value) if isinstance(value, np.matrix) else value


def column(values: Any) -> pa.Array | None:
    """None if the values have no one type that Arrow knows."""
    values = as_numpy(values)
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if is_a(values, "polars", "Series"):
        # Polars would hand over the addresses of its objects.
        with suppress(*_CANNOT):
            if not values.dtype.is_object():
                return values.to_arrow()
        values = values.to_list()
    with suppress(*_CANNOT):
        return pa.array(values, from_pandas=True)
    # Arrow takes the values of some arrays that it refuses whole, like pandas' sparse ones.
    with suppress(*_CANNOT):
        return pa.array(list(values), from_pandas=True)
    present = [each for each in values if not _is_missing(each)]
    # Arrow's integers end at 64 bits.
    if any(all(isinstance(each, kind) for each in present) for kind in (uuid.UUID, int)):
        return pa.array([None if _is_missing(each) else str(each) for each in values], pa.string())
    return None


def names(values: Any) -> pa.Array:
    """Ids of any kind. They stay integers if all are, and otherwise may become text."""
    found = column(values)
    if found is not None and not pa.types.is_nested(found.type):
        return found
    return as_text(values.to_pylist() if hasattr(values, "to_pylist") else values)


def as_text(values: Iterable[Any]) -> pa.Array:
    texts: list[str | None] = []
    owners: dict[str, Any] = {}
    for each in values:
        texts.append(text := None if _is_missing(each) else name_of(each))
        if text is not None and (owner := owners.setdefault(text, each)) != each:
            raise ValueError(f"the nodes {owner!r} and {each!r} would have one name: rename one")
    return pa.array(texts, pa.string())


def _is_missing(value: Any) -> bool:
    is_nan = isinstance(value, numbers.Real) and value != value
    return is_nan or value is None or value is getattr(sys.modules.get("pandas"), "NA", None)


def title_of(key: Any) -> str:
    """A column's name as text. The levels of a MultiIndex are joined by `_`."""
    return "_".join(filter(None, map(str, key))) if isinstance(key, tuple) else str(key)


def table_of(columns: Mapping[Any, Any] | Iterable[tuple[Any, Any]]) -> pa.Table:
    titles, arrays = [], []
    for key, values in columns.items() if isinstance(columns, Mapping) else columns:
        titles.append(title_of(key))
        found = column(values)
        arrays.append(_stand_in(titles[-1], len(values)) if found is None else found)
    if len(set(map(len, arrays))) > 1:
        raise ValueError("its columns differ in length: give each as many values")
    return pa.table(arrays, names=titles)


def vectors(matrix: np.ndarray) -> pa.Array:
    if matrix.ndim != 2 or not matrix.size or matrix.dtype.kind not in "biuf":
        raise ValueError("it is not a matrix of numbers: give a row of as many for each node")
    kind = np.float32 if matrix.dtype.itemsize < 4 or matrix.dtype == np.float32 else np.float64
    return pa.FixedSizeListArray.from_arrays(matrix.astype(kind).ravel(), matrix.shape[1])


def from_frame(value: Any) -> Any:
    """An Arrow stream for whatever names its own columns, and otherwise None."""
    if is_a(value, "pandas", "DataFrame"):
        return _from_pandas(value)
    if is_a(value, "polars", "DataFrame"):
        return table_of((each.name, each) for each in value.get_columns())
    if isinstance(value, np.ndarray) and value.dtype.names:
        fields = {name: value[name] for name in value.dtype.names}
        return table_of({k: vectors(each) if each.ndim > 1 else each for k, each in fields.items()})
    return value if is_frame(value) else None


def is_frame(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return bool(value.dtype.names)
    return hasattr(value, "__arrow_c_stream__") and not is_column(value)


def is_column(value: Any) -> bool:
    if isinstance(value, pa.Array | pa.ChunkedArray):
        return not pa.types.is_struct(value.type)
    return is_a(value, "polars", "Series") or getattr(value, "ndim", None) == 1


def _from_pandas(frame: Any) -> pa.Table:
    index, columns = frame.index, list(frame.items())
    if index.nlevels > 1:
        # Levels with no name, like those of `concat`, count only where the ends are missing.
        levels = [
            (f"level_{at}" if name is None else name, _index_column(index.get_level_values(at)))
            for at, name in enumerate(index.names)
            if (len(columns) < 2 if name is None else name not in frame.columns)
        ]
        return table_of([*levels, *columns])
    table = table_of(columns)
    name = None if index.name is None else title_of(index.name)
    if name in table.column_names:
        return table
    pandas = sys.modules["pandas"]
    if not isinstance(index, pandas.RangeIndex):
        index = pandas.Index(pandas.arrays.ArrowExtensionArray(_index_column(index)))
    # The reader learns of the index from pandas' own metadata.
    own = pa.Table.from_pandas(pandas.DataFrame(index=index.rename(name)))
    titles = table.column_names + own.column_names
    return pa.table(table.columns + own.columns, names=titles, metadata=own.schema.metadata)


def _index_column(index: Any) -> pa.Array:
    try:
        return names(index)
    except ValueError:
        return _stand_in("", len(index))


def _stand_in(title: str, rows: int) -> pa.Array:
    return pa.StructArray.from_arrays([pa.repeat(title, rows)], [UNREADABLE])


def is_stand_in(field: pa.Field) -> bool:
    return bool(field.type == _stand_in("", 0).type)


def write_parquet(stream: Any, path: Path) -> list[str]:
    """Returns the names of the columns that could not be converted."""
    batches = pa.RecordBatchReader.from_stream(stream)
    if len(set(batches.schema.names)) < len(batches.schema):
        raise ValueError("it has two columns of one name: rename one")
    fields = [each.with_type(_stored_type(each.type)) for each in batches.schema]
    schema = pa.schema(fields, batches.schema.metadata)
    with pq.ParquetWriter(path, schema, use_dictionary=False) as file:
        for batch in batches:
            arrays = [
                _stand_in(each.name, len(batch)) if is_stand_in(each) else values.cast(each.type)
                for each, values in zip(fields, batch.columns, strict=True)
            ]
            file.write_batch(pa.record_batch(arrays, schema=schema))
    return [each.name for each in fields if is_stand_in(each)]


def _stored_type(kind: pa.DataType) -> pa.DataType:
    try:
        pq.write_table(
            pa.table({"": pa.nulls(0, plain := _without_views(kind))}), pa.MockOutputStream()
        )
    except pa.ArrowException:
        return _stand_in("", 0).type
    return plain


def _without_views(kind: pa.DataType) -> pa.DataType:
    """Parquet's writer takes views of text only at the top level."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _without_views(kind.value_type))
    if pa.types.is_large_list(kind):
        return pa.large_list(_without_views(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([each.with_type(_without_views(each.type)) for each in kind])
    return pa.large_string() if pa.types.is_string_view(kind) else kind
