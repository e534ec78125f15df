"""Writing a table for a user, in the format that its file name asks for."""

import csv
import io
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.job import Progress
from stages.core.storage.drafts import replace_file
from stages.core.storage.hashing import string_buffers

TABLE_SUFFIXES = (".parquet", ".tsv", ".csv")
_FORMULA = r"^([=+@-])"


def check_suffix(path: Path, suffixes: tuple[str, ...]) -> str:
    if path.suffix.lower() not in suffixes:
        raise InputError(f"--to {path}: end the name with one of {', '.join(suffixes)}")
    return path.suffix.lower()


def join_fields(columns: Iterable[pa.Array], separator: str) -> pa.Array:
    """Lines of text. A list takes a field for each value, in the fewest digits that restore it."""
    fields = [
        pc.binary_join(column.cast(pa.list_(pa.string())), separator)
        if pa.types.is_nested(column.type)
        else column.cast(pa.string()).fill_null("")
        for column in columns
    ]
    return pc.binary_join_element_wise(*fields, separator)


def write_lines(stream: BinaryIO, lines: pa.Array) -> None:
    stream.write(string_buffers(pc.binary_join_element_wise(lines, "", "\n"))[1].data)


def write_table(
    path: Path, batches: Iterable[pa.RecordBatch], progress: Progress, header: bool = True
) -> int:
    """Write at least one batch, whole or not at all. Returns the count of rows."""
    check_suffix(path, TABLE_SUFFIXES)
    with replace_file(path) as draft:
        return write_draft(draft, path, batches, progress, header)


def write_draft(
    draft: Path,
    path: Path,
    batches: Iterable[pa.RecordBatch],
    progress: Progress,
    header: bool = True,
) -> int:
    """Write the table that will become `path`."""
    suffix, rest = path.suffix.lower(), iter(batches)
    first = next(rest)
    rows = formulas = 0
    with draft.open("wb") as stream:
        if suffix == ".parquet":
            with pq.ParquetWriter(stream, first.schema, use_dictionary=False) as parquet:
                for batch in chain([first], rest):
                    rows += len(batch)
                    parquet.write_batch(batch)
            return rows
        if header:
            stream.write(_header(first.schema.names, path))
        for batch in chain([first], rest):
            rows += len(batch)
            for texts in _texts(batch):
                formulas += pc.match_substring_regex(texts, _FORMULA).true_count
                if suffix == ".tsv":
                    _check_one_field(texts, path)
            if suffix == ".tsv":
                write_lines(stream, join_fields(batch.columns, "\t"))
            else:
                options = pyarrow.csv.WriteOptions(include_header=False)
                pyarrow.csv.write_csv(_for_spreadsheet(batch), stream, options)
    if formulas:
        outcome = (
            "they are written as they are, so use .csv for a spreadsheet"
            if suffix == ".tsv"
            else "each has an apostrophe in front, so that a spreadsheet keeps it as text"
        )
        progress.warn(f"{formulas} name(s) in {path} start like a formula: {outcome}")
    return rows


def _header(names: list[str], path: Path) -> bytes:
    """A column may be named after a user's class."""
    if path.suffix.lower() == ".tsv":
        _check_one_field(pa.array(names), path)
        return ("\t".join(names) + "\n").encode()
    csv.writer(line := io.StringIO()).writerow(names)
    return (line.getvalue().removesuffix("\r\n") + "\n").encode()


def _texts(batch: pa.RecordBatch) -> list[pa.Array]:
    values = (each.flatten() if pa.types.is_nested(each.type) else each for each in batch.columns)
    return [each for each in values if each.type in (pa.string(), pa.large_string())]


def _check_one_field(texts: pa.Array, path: Path) -> None:
    """TSV has no quotes or escapes that its readers agree on."""
    data = texts.buffers()[2]
    # A look at the bytes is many times quicker than the search.
    if not data or np.frombuffer(data, np.uint8).min() > ord("\r"):
        return
    if len(broken := texts.filter(pc.match_substring_regex(texts, r"[\t\r\n]"))):
        raise InputError(
            f"{clip(broken[0])} holds a tab or a line break, which would break the rows of "
            f"{path}: write a .parquet file"
        )


def _for_spreadsheet(batch: pa.RecordBatch) -> pa.RecordBatch:
    columns = [
        pc.replace_substring_regex(column, _FORMULA, r"'\1")
        if column.type == pa.string()
        else column
        for column in batch.columns
    ]
    return pa.record_batch(columns, schema=batch.schema)
