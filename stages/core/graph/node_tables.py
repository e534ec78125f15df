"""Tables with a row for each node: features, labels and outside vectors."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.graph.names import rows_in
from stages.core.graph.node_types import ANY_TYPE, PLAIN, NodeTypes
from stages.core.runtime.errors import InputError, clip, clip_all
from stages.core.runtime.memory import BLOCK_BYTES
from stages.core.tables.block import Block, Table
from stages.core.tables.dialect import rough_fields
from stages.core.tables.faults import NoRowsError
from stages.core.tables.files import find_column, is_parquet
from stages.core.tables.lines import TextFile
from stages.core.tables.options import TextFormat
from stages.core.tables.parquet import ParquetTable
from stages.core.tables.text import TextTable
from stages.core.tables.word2vec import is_word2vec, read_word2vec, words_have_types
from stages.core.tables.words import letters_of, names_type, role_of

TYPE_TITLES = ("type", "kind", "nodetype", "entitytype")
# Blocks of (names, type, matrix). The type is `ANY_TYPE` where the names must tell it.
Vectors = Iterator[tuple[pa.Array, int, np.ndarray]]


def open_node_table(path: Path, types: NodeTypes = PLAIN) -> Table:
    """If no column is named for the node, the index of a table from pandas may be it."""
    if not is_parquet(path):
        return _text_table(TextFile(path, BLOCK_BYTES), types)
    table = ParquetTable(path, BLOCK_BYTES)
    if (index := table.index_name) is None:
        return table
    first = table.schema.types[0]
    holds_values = pa.types.is_floating(first) or pa.types.is_nested(first)
    is_text = pa.types.is_string(first) or pa.types.is_large_string(first)
    # A table of one column has no room for both a node and a value.
    is_node = role_of(index) == "node" or holds_values or table.width == 1
    may_be_node = not is_text and not index.lower().startswith(("row", "idx", "index"))
    if "node" not in map(role_of, table.header or []) and (is_node or (index and may_be_node)):
        table.use_index("node")
    return table


def _text_table(text: TextFile, types: NodeTypes) -> Table:
    """A first row that starts with `node` and `type`, or with a type's name, is a header."""
    first = rough_fields("".join(text.plain_lines[:1]))
    of_type = types.named and any(names_type("".join(first[:1]), name) for name in types.names)
    return TextTable(text, TextFormat(header=of_type or first[:2] == ["node", "type"] or None))


@dataclass(frozen=True)
class NodeKeys:
    """The columns that tell a row's node: its name and, where one is needed and given, its type.

    With no such column all rows are of `node_type`, which is `ANY_TYPE` if their names must tell.
    """

    types: NodeTypes
    columns: list[int]
    node_type: int = ANY_TYPE

    @classmethod
    def of(cls, table: Table, types: NodeTypes) -> "NodeKeys":
        titles = _titles(table)
        # Beside an `id`, the `name` of a typed node is its readable one.
        by_id = types.named and "id" in titles and "node" not in titles
        node = titles.index("id") if by_id else find_column(table, "node") or 0
        if types.shared_names:
            return cls(types, [node], types.unstated)
        # `gemb export` writes the sides in .tsv with no header.
        if not titles and all(row[1:2] and row[1] in types.names for row in table.sample):
            return cls(types, [node, 1])
        if types.are_sides:
            if (side := find_column(table, "side")) is None:
                raise InputError(
                    f"{table.source} needs a `side` column (head or tail), since the graph is "
                    "bipartite"
                )
            return cls(types, [node, side])
        if given := [titles.index(title) for title in TYPE_TITLES if title in titles]:
            return cls(types, [node, given[0]])
        title = table.header[node] if table.header else ""
        named = [number for number, name in enumerate(types.names) if names_type(title, name)]
        return cls(types, [node], named[0] if len(named) == 1 else ANY_TYPE)

    def by_type(
        self, block: Block, columns: Sequence[np.ndarray]
    ) -> Iterator[tuple[pa.Array, int, list[np.ndarray]]]:
        """Split a block that starts with these columns into (names, type, columns)."""
        names = block.names(0, "node")
        if len(self.columns) == 1:
            yield names, self.node_type, list(columns)
            return
        numbers = self._type_numbers(block)
        for number in np.unique(numbers).tolist():
            chosen = numbers == number
            yield names.filter(chosen), number, [column[chosen] for column in columns]

    def _type_numbers(self, block: Block) -> np.ndarray:
        title, known = str(self.types.column), pa.array(self.types.names)
        written = block.text(1, title)
        if (numbers := rows_in(written, known)).min() < 0:
            in_any_case = rows_in(pc.utf8_lower(written), pc.utf8_lower(known))
            numbers = np.where(numbers < 0, in_any_case, numbers)
        if numbers.min() < 0:
            row = int(numbers.argmin())
            raise block.error(
                row,
                f"the {title} is {clip(written[row])}: write one of {clip_all(self.types.names)}, "
                "or drop the row",
            )
        return numbers


def detail_columns(table: Table, types: NodeTypes) -> list[int]:
    """The columns of a node's type and readable name. Without named types, numbers are values."""
    titles = _titles(table)
    is_typed = types.named or any(title.startswith("embedding") for title in titles)
    return [
        index
        for index, title in enumerate(titles)
        if title in (*TYPE_TITLES, "name")
        and (is_typed or any(re.search(r"[^\W\d_eE]", row[index]) for row in table.sample))
    ]


def _titles(table: Table) -> list[str]:
    return [letters_of(title) for title in table.header or []]


@dataclass
class FeatureColumns:
    """Which columns of a table are features. A label never is, or a model would only copy it.

    `labels` are the titles of labels, and `label_places` their columns in files with no header.
    `used` and `left_out` are titles that reading has found.
    """

    labels: Collection[str] = ()
    label_places: dict[str, int] = field(default_factory=dict)
    used: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    def choose(self, source: str, titles: dict[int, str]) -> list[int]:
        barred = set(map(letters_of, ["label", "split", *self.labels]))
        places = [
            index
            for index, title in titles.items()
            if letters_of(title) not in barred and index != self.label_places.get(source)
        ]
        self.used = [titles[index] for index in places]
        self.left_out = [title for index, title in titles.items() if index not in places]
        return places


def read_vectors(
    paths: list[Path], types: NodeTypes, columns: FeatureColumns | None = None
) -> Vectors:
    """Read tables of nodes with one list column or numeric columns, or word2vec text."""
    width = None
    for path in paths:
        try:
            keys, titles, blocks = _open_vectors(path, types, columns)
        except NoRowsError:
            if len(paths) == 1:
                raise
            continue
        for block in blocks:
            parts = [block.numbers(*each) for each in enumerate(titles, len(keys.columns))]
            matrix = np.column_stack(parts)
            if matrix.shape[1] != (width := width or matrix.shape[1]):
                raise block.error(0, f"{matrix.shape[1]} values, not {width}: give each as many")
            for names, node_type, (rows,) in keys.by_type(block, [matrix]):
                yield names, node_type, rows
    if width is None:
        raise InputError(f"{paths[0]} is empty: it needs at least one row of data")


def _open_vectors(
    path: Path, types: NodeTypes, columns: FeatureColumns | None
) -> tuple[NodeKeys, list[str], Iterator[Block]]:
    """The keys, the titles of the values, and blocks of both."""
    text = None if is_parquet(path) else TextFile(path, BLOCK_BYTES)
    if text and is_word2vec(text):
        is_typed = not types.shared_names and (
            types.are_sides or words_have_types(text, types.names)
        )
        blocks = read_word2vec(text, types.names if is_typed else (), str(types.column))
        return NodeKeys(types, [0, 1] if is_typed else [0], types.unstated), ["value"], blocks
    table = _text_table(text, types) if text else open_node_table(path)
    keys = NodeKeys.of(table, types)
    header = table.header or [f"column {index + 1}" for index in range(table.width)]
    others = [*keys.columns, *detail_columns(table, types)]
    # `trained` and `side` are what `gemb export` writes beside the vectors.
    values = [
        index
        for index, name in enumerate(header)
        if index not in others and name.lower() not in ("", "trained", "side")
    ]
    if columns:
        values = columns.choose(table.source, {index: header[index] for index in values})
    if not values:
        besides = f" besides {clip_all(columns.left_out)}" if columns and columns.left_out else ""
        raise InputError(f"{path} has names but no numbers{besides}: add a list or numeric columns")
    return keys, [header[index] for index in values], table.blocks(keys.columns + values)
