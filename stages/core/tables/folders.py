"""Folders as data tools write them: Hive's `key=value` names, and tables that keep a log."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from stages.core.runtime.errors import InputError
from stages.core.runtime.share import WHOLE, Share
from stages.core.tables.block import Block, Table

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


def refuse_logged_tables(given: Path, files: list[Path]) -> None:
    """Such a table keeps the files of deleted rows, and only its log tells which they are."""
    top = given.resolve()
    while "=" in top.name:
        top = top.parent
    inner = {given / each for file in files for each in file.relative_to(given).parents}
    for folder in (top, *sorted(inner)):
        for sign, name in _LOGS.items():
            if any(folder.glob(sign)):
                raise InputError(
                    f"{folder} is a table of {name}, whose files also hold deleted and replaced "
                    f"rows: read it with {name}'s own library, and write it as plain Parquet"
                )


def below(file: Path, given: Sequence[Path]) -> Path:
    """A file's path from where the `given` paths, which led to it, part ways."""
    return file.absolute().relative_to(_shared_folder(tuple(given), Path.cwd()))


@lru_cache(maxsize=4)
def _shared_folder(given: tuple[Path, ...], working_folder: Path) -> str:
    return os.path.commonpath([working_folder / path for path in given])


def folder_keys(file: Path, given: Sequence[Path]) -> dict[str, str]:
    """The keys in the names of the folders between the `given` paths and one of their files."""
    pairs = (name.partition("=") for name in below(file, given).parts[:-1])
    return {
        unquote(key): "" if value == _HIVE_NULL else unquote(value)
        for key, equals, value in pairs
        if key and equals
    }


class KeyedTable:
    """A table with one more column for each key."""

    def __init__(self, table: Table, keys: dict[str, str]) -> None:
        self._table, self._values = table, list(keys.values())
        self.source, self.width = table.source, table.width + len(keys)
        self.header = table.header and [*table.header, *keys]
        self.sample = [[*row, *self._values] for row in table.sample]
        self.skipped_lines = table.skipped_lines

    def blocks(self, columns: Sequence[int], share: Share = WHOLE) -> Iterator[Block]:
        width = self._table.width
        stored = [index for index in columns if index < width] or [0]
        for block in self._table.blocks(stored, share):
            arrays = [
                block.columns[stored.index(index)]
                if index < width
                else pa.repeat(self._values[index - width], len(block))
                for index in columns
            ]
            yield replace(block, columns=arrays)
        self.skipped_lines = self._table.skipped_lines
