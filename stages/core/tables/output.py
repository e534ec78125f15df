"""Writing a table for a user, in the format that its file name asks for."""

import csv
import io
import json
import re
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
from stages.core.runtime.locations import StandardOutput
from stages.core.storage.drafts import replace_file
from stages.core.storage.hashing import string_buffers

JSON_SUFFIXES = (".jsonl", ".ndjson")
TABLE_SUFFIXES = (".parquet", ".tsv", ".csv", *JSON_SUFFIXES)
# A spreadsheet passes over blanks before a formula, and may take the full-width signs too.
_FORMULA = r"^([\pZ\pC]*[=+@\-\x{ff1d}\x{ff0b}\x{ff20}\x{ff0d}])"
_SIGNED_NUMBER = r"^ *[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_BREAK = r"[\t\r\n]"
_COPIED = {b"gemb": b"copied"}


def copied_field(name: str, kind: pa.DataType) -> pa.Field:
    """For a column that comes from a user's file as it is, and so may hold anything."""
    return pa.field(name, kind, metadata=_COPIED)


def printable(batch: pa.RecordBatch, progress: Progress) -> pa.RecordBatch:
    """The batch with each copied column as numbers or text. Any other is left out."""
    for index, field in reversed(list(enumerate(batch.schema))):
        column = batch.column(index)
        if field.metadata != _COPIED or pa.types.is_integer(field.type) or field.type == pa.bool_():
            continue
        try:
            if pa.types.is_floating(field.type):
                column = column.cast(pa.float64()) if field.type == pa.float16() else column
                column = pc.if_else(pc.is_finite(column), column, None)
            else:
                column = column.cast(pa.string())
            batch = batch.set_column(index, field.with_type(column.type), column)
        except pa.ArrowException:
            batch = batch.remove_column(index)
            progress.warn(f"the column {clip(field.name)} is left out: only .parquet can hold it")
    return batch


def check_suffix(path: Path, suffixes: tuple[str, ...]) -> str:
    if isinstance(path, StandardOutput) and path.suffix not in suffixes:
        raise InputError(
            f"--to-format {path.suffix[1:]} cannot hold this result: give tsv or jsonl"
        )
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
    if suffix != ".parquet":
        rest = (printable(batch, progress) for batch in rest)
    first = next(rest)
    rows = formulas = 0
    with draft.open("wb") as stream:
        if suffix == ".parquet":
            with pq.ParquetWriter(stream, first.schema, use_dictionary=False) as parquet:
                for batch in chain([first], rest):
                    rows += len(batch)
                    parquet.write_batch(batch)
            return rows
        if suffix in JSON_SUFFIXES:
            for batch in chain([first], rest):
                rows += len(batch)
                write_lines(stream, _json_objects(batch))
            return rows
        if header:
            stream.write(_header(first.schema.names, path))
        for batch in chain([first], rest):
            rows += len(batch)
            columns = batch.columns
            for index, field in enumerate(batch.schema):
                if suffix == ".tsv" and field.type == pa.list_(pa.string()):
                    _one_field_each(columns[index].flatten(), field, path, progress)
                if field.type not in (pa.string(), pa.large_string()):
                    continue
                formulas += (is_formula := _is_formula(columns[index], field)).true_count
                if suffix == ".tsv":
                    columns[index] = _one_field_each(columns[index], field, path, progress)
                elif is_formula.true_count:
                    columns[index] = pc.if_else(
                        is_formula, _guarded(columns[index]), columns[index]
                    )
            if suffix == ".tsv":
                write_lines(stream, join_fields(columns, "\t"))
            else:
                options = pyarrow.csv.WriteOptions(include_header=False)
                pyarrow.csv.write_csv(pa.record_batch(columns, batch.schema.names), stream, options)
    if formulas:
        outcome = (
            "they are written as they are, so use .csv for a spreadsheet"
            if suffix == ".tsv"
            else "each has an apostrophe in front, so that a spreadsheet keeps it as text"
        )
        progress.warn(f"{formulas} name(s) in {path} start like a formula: {outcome}")
    return rows


def _json_objects(batch: pa.RecordBatch) -> pa.Array:
    keys = (json.dumps(name, ensure_ascii=False) + ":" for name in batch.schema.names)
    members = [
        pc.binary_join_element_wise(key, _json_values(column), "")
        for key, column in zip(keys, batch.columns, strict=True)
    ]
    return _between("{", pc.binary_join_element_wise(*members, ","), "}")


def _json_values(column: pa.Array) -> pa.Array:
    """JSON has no NaN and no infinity, so they become null."""
    kind = column.type
    if pa.types.is_nested(kind):
        lists = column.cast(pa.list_(kind.value_type))
        offsets = pc.subtract(lists.offsets, lists.offsets[0])
        values = pa.ListArray.from_arrays(offsets, _json_values(lists.flatten()))
        texts = pc.if_else(lists.is_valid(), _between("[", pc.binary_join(values, ","), "]"), None)
    elif pa.types.is_floating(kind):
        texts = pc.if_else(pc.is_finite(column), column, None).cast(pa.string())
    elif pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        texts = column.cast(pa.string())
    else:
        texts = _json_strings(column.cast(pa.string()))
    return texts.fill_null("null")


def _json_strings(texts: pa.Array) -> pa.Array:
    if not pc.match_substring_regex(texts, r'["\\\x00-\x1f]').true_count:
        return _between('"', texts, '"')
    return pa.array([json.dumps(text, ensure_ascii=False) for text in texts.to_pylist()])


def _between(start: str, texts: pa.Array, end: str) -> pa.Array:
    return pc.binary_join_element_wise(start, texts, end, "")


def _header(names: list[str], path: Path) -> bytes:
    """A column may be named by the user."""
    if path.suffix.lower() == ".tsv":
        return ("\t".join(re.sub(_BREAK, " ", name) for name in names) + "\n").encode()
    csv.writer(line := io.StringIO()).writerow(_guarded(pa.array(names)).to_pylist())
    return (line.getvalue().removesuffix("\r\n") + "\n").encode()


def _is_formula(texts: pa.Array, field: pa.Field) -> pa.Array:
    """A name such as -3 would become a number, but in a copied column it is one."""
    starts_so = pc.match_substring_regex(texts, _FORMULA)
    if field.metadata != _COPIED:
        return starts_so
    return pc.and_not(starts_so, pc.match_substring_regex(texts, _SIGNED_NUMBER))


def _guarded(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, _FORMULA, r"'\1")


def _one_field_each(texts: pa.Array, field: pa.Field, path: Path, progress: Progress) -> pa.Array:
    """TSV has no quotes or escapes that its readers agree on."""
    data = texts.buffers()[2]
    # A look at the bytes is many times quicker than the search.
    if not data or np.frombuffer(data, np.uint8).min() > ord("\r"):
        return texts
    if not len(broken := texts.filter(pc.match_substring_regex(texts, _BREAK))):
        return texts
    if field.metadata != _COPIED:
        raise InputError(
            f"{clip(broken[0])} holds a tab or a line break, which would break the rows of "
            f"{path}: write a .parquet file"
        )
    progress.warn(
        f"tabs and line breaks in the column {clip(field.name)} have become spaces in {path}: "
        "write a .parquet file to keep them"
    )
    return pc.replace_substring_regex(texts, _BREAK, " ")
