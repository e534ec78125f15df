"""Folders as data tools write them: Hive's `key=value` names, and tables that keep a log."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from stages.core.runtime.share import WHOLE, Share
from stages.core.tables.block import Block, Table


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
