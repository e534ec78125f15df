"""What is kept of the top of each edge file, for the checks of the graph's structure."""

from dataclasses import replace
from typing import NamedTuple

from stages.core.tables.block import Block
from stages.core.tables.columns import counts_rows
from stages.core.tables.edges.adjlist import AdjacencyReader
from stages.core.tables.edges.file import EdgeFile
from stages.core.tables.edges.rows import FormatReader
from stages.core.tables.options import TextFormat
from stages.core.tables.words import role_of
from stages.partition.sources import EdgeSource

_SAMPLED_ROWS = 1000


class FirstRow(NamedTuple):
    """A row that was read as an edge, where a header could stand."""

    where: str
    head: str
    tail: str
    fields: list[str]
    origin: EdgeSource


class FileSample(NamedTuple):
    """The first names of a file by their role, and how it was read."""

    source: str
    origin: EdgeSource
    values: dict[str, list[str]]
    titles: list[str]
    is_table: bool
    by_position: bool

    @classmethod
    def of(cls, origin: EdgeSource, file: EdgeFile, block: Block) -> "FileSample":
        top = replace(block, columns=[column[:_SAMPLED_ROWS] for column in block.columns])
        values = {
            role: top.names(index, role).to_pylist()
            for index, role in enumerate(file.columns)
            if role in ("head", "relation", "tail")
        }
        is_table = not isinstance(file.reader, FormatReader)
        named = "relation" in map(role_of, file.table.header or []) or file.table is not file.reader
        by_position = is_table and origin.columns is None and not named
        return cls(file.source, origin, values, file.end_titles, is_table, by_position)

    @property
    def trains(self) -> bool:
        return self.origin.split == "train"

    @property
    def likely_columns(self) -> str:
        """If the middle of three columns holds nodes, the end with fewer names is the relation."""
        heads, tails = self.values["head"], self.values["tail"]
        if counts_rows(heads) and len(set(tails)) > len(set(self.values["relation"])) / 2:
            return "_,head,tail"
        return "head,tail,relation" if len(set(tails)) <= len(set(heads)) else "relation,head,tail"

    def first_row(self, file: EdgeFile, where: str, text: TextFormat) -> FirstRow | None:
        head, tail, reader = self.values["head"][0], self.values["tail"][0], file.reader
        if isinstance(reader, AdjacencyReader) and reader.may_hide_header:
            return FirstRow(where, head, tail, [head, tail], self.origin)
        if reader.header is None and text.header is None:
            return FirstRow(where, head, tail, reader.sample[0], self.origin)
        return None
