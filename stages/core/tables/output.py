"""Writing a table for a user, in the format that its file name asks for."""

from collections.abc import Iterable
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Progress
from stages.core.storage.hashing import string_buffers
from stages.core.storage.store import replace_file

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
    suffix, rest = check_suffix(path, TABLE_SUFFIXES), iter(batches)
    first = next(rest)
    rows = formulas = 0
    with replace_file(path) as draft, draft.open("wb") as stream:
        parquet = (
            pq.ParquetWriter(stream, first.schema, use_dictionary=False)
            if suffix == ".parquet"
            else None
        )
        if header and not parquet:
            separator = "\t" if suffix == ".tsv" else ","
            stream.write((separator.join(first.schema.names) + "\n").encode())
        with parquet or nullcontext():
            for batch in chain([first], rest):
                rows += len(batch)
                if parquet:
                    parquet.write_batch(batch)
                    continue
                texts = [column for column in batch.columns if column.type == pa.string()]
                formulas += sum(
                    pc.match_substring_regex(each, _FORMULA).true_count for each in texts
                )
                if suffix == ".tsv":
                    write_lines(stream, join_fields(batch.columns, "\t"))
                else:
                    pyarrow.csv.write_csv(
                        _for_spreadsheet(batch),
                        stream,
                        pyarrow.csv.WriteOptions(include_header=False),
                    )
    if formulas:
        outcome = (
            "they are written as they are, so use .csv for a spreadsheet"
            if suffix == ".tsv"
            else "each has an apostrophe in front, so that a spreadsheet keeps it as text"
        )
        progress.warn(f"{formulas} name(s) in {path} start like a formula: {outcome}")
    return rows


def _for_spreadsheet(batch: pa.RecordBatch) -> pa.RecordBatch:
    columns = [
        pc.replace_substring_regex(column, _FORMULA, r"'\1")
        if column.type == pa.string()
        else column
        for column in batch.columns
    ]
    return pa.record_batch(columns, schema=batch.schema)
