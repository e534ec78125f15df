"""JSON Lines: an object on each line, whose keys are the titles."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.share import Share
from stages.core.storage.hashing import string_buffers
from stages.core.tables.block import Block
from stages.core.tables.faults import NoRowsError
from stages.core.tables.lines import TextFile, split_lines
from stages.core.tables.table import Table


def is_jsonl(file: TextFile) -> bool:
    """One line of nested objects is a whole JSON document instead."""
    if file.suffix in (".jsonl", ".ndjson"):
        return True
    with suppress(ValueError, IndexError, RecursionError):
        if isinstance(first := json.loads(file.plain_lines[0]), dict):
            is_flat = not any(isinstance(value, dict | list) for value in first.values())
            return is_flat or len(file.plain_lines) > 1
    return False


def _text(value: Any) -> Any:
    """A value as a field of a text file would have it. A list stays one."""
    if isinstance(value, list):
        return [each if isinstance(each, str) else json.dumps(each) for each in value]
    return value if value is None or isinstance(value, str) else json.dumps(value)


class JsonTable(Table):
    def __init__(self, file: TextFile) -> None:
        self.source, self._file = file.source, file
        rows = self._objects(*self._lines(file.top.encode(), file.first_line))
        if not rows:
            raise NoRowsError(f"{file.source} is empty: it needs at least one row of data")
        titles = list(dict.fromkeys(key for row in rows for key in row))
        values = [[row.get(title) for row in rows] for title in titles]
        sample = [
            ["" if isinstance(v, list | dict | None) else _text(v) for v in each] for each in values
        ]
        super().__init__(file.source, titles, sample)
        self._kinds: dict[str, pa.DataType] = {}
        for title, column in zip(titles, values, strict=True):
            with suppress(pa.ArrowException, OverflowError, UnicodeError):
                self._kinds[title] = pa.array(column).type

    def _read(self, columns: dict[str, int], share: Share) -> Iterator[Block]:
        rows, titles = 0, {role: self.titles[index] for role, index in columns.items()}
        for first_line, data in self._file.chunks():
            lines, numbers = self._lines(data, first_line)
            own = share.round_robin(rows, len(lines))
            rows, lines, numbers = rows + len(lines), lines.take(own), numbers[own]
            if len(lines):
                wanted = set(titles.values())
                parsed = self._parse(lines, wanted) or self._parse_as_text(lines, numbers, wanted)
                own_columns = {role: parsed[title] for role, title in titles.items()}
                yield Block(self.source, "line", numbers, own_columns)

    @staticmethod
    def _lines(data: bytes, first_line: int) -> tuple[pa.Array, np.ndarray]:
        lines, numbers = split_lines(data, first_line)
        keep = ~pc.ascii_is_space(lines).to_numpy(False)
        return lines.filter(keep), numbers[keep]

    def _parse(self, lines: pa.Array, titles: set[str]) -> dict[str, pa.Array] | None:
        """The columns by Arrow's parser, or None if a line does not fit the types of the first."""
        data = pa.py_buffer(string_buffers(lines)[1])
        with suppress(pa.ArrowException, KeyError):
            schema = pa.schema({title: self._kinds[title] for title in titles})
            table = pyarrow.json.read_json(
                pa.BufferReader(data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore"),
            )
            if len(table) == len(lines):
                return {title: table[title].combine_chunks() for title in titles}
        return None

    def _parse_as_text(
        self, lines: pa.Array, numbers: np.ndarray, titles: set[str]
    ) -> dict[str, pa.Array]:
        """A key may have a number on one line, and text on another."""
        rows, columns = self._objects(lines, numbers), {}
        for title in titles:
            values = [_text(row.get(title)) for row in rows]
            kind = pa.string()
            if any(isinstance(each, list) for each in values):
                values = [[each] if isinstance(each, str) else each for each in values]
                kind = pa.list_(kind)
            try:
                columns[title] = pa.array(values, kind)
            except UnicodeError as error:
                raise InputError(
                    f"{self.source}, after line {numbers[0] - 1}: {clip(title)} holds half of a "
                    "surrogate pair: mend it"
                ) from error
        return columns

    def _objects(self, lines: pa.Array, numbers: np.ndarray) -> list[dict[str, Any]]:
        rows = []
        for line, number in zip(lines.to_pylist(), numbers, strict=True):
            try:
                row, cause = json.loads(line), "it holds another value"
            except (ValueError, RecursionError) as error:
                row, cause = None, getattr(error, "msg", "it is too large")
            if not isinstance(row, dict):
                raise InputError(
                    f"{self.source}, line {number}: {clip(line.strip())} is not a JSON object "
                    f"({cause}): mend the line, or remove it"
                )
            rows.append(row)
        return rows
