"""Tables with a row for each node: features, labels and outside vectors."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.graph.names import rows_in
from stages.core.graph.node_types import NodeTypes
from stages.core.graph.word2vec import is_word2vec, read_word2vec
from stages.core.runtime.errors import InputError, clip
from stages.core.tables.block import Block, Table
from stages.core.tables.dialect import TextFormat
from stages.core.tables.faults import NoRowsError
from stages.core.tables.files import BLOCK_BYTES, find_column, is_parquet, open_table
from stages.core.tables.lines import TextFile
from stages.core.tables.parquet import ParquetTable
from stages.core.tables.text import TextTable
from stages.core.tables.words import role_of


def open_node_table(path: Path) -> Table:
    """If no column is named for the node, the index of a table from pandas may be it."""
    table = open_table(path, TextFormat())
    if not isinstance(table, ParquetTable) or (index := table.index_name) is None:
        return table
    first = table.schema.types[0]
    holds_values = pa.types.is_floating(first) or pa.types.is_nested(first)
    is_text = pa.types.is_string(first) or pa.types.is_large_string(first)
    # A table of one column has no room for both a node and a value.
    is_node = role_of(index) == "node" or holds_values or table.width == 1
    may_be_node = not is_text and not index.lower().startswith(("row", "idx", "index"))
    if find_column(table, "node") is None and (is_node or (index and may_be_node)):
        table.use_index("node")
    return table


def key_columns(table: Table, types: NodeTypes) -> list[int]:
    """The column of the node and, for a bipartite graph, that of its side."""
    node = find_column(table, "node") or 0
    if not types.column:
        return [node]
    # `gemb export` writes .tsv with no header.
    if not table.header and all(row[1:2] in (["head"], ["tail"]) for row in table.sample):
        return [node, 1]
    if (side := find_column(table, "side")) is None:
        raise InputError(
            f"{table.source} needs a `side` column (head or tail), since the graph is bipartite"
        )
    return [node, side]


def by_type(
    block: Block, types: NodeTypes, columns: Sequence[np.ndarray]
) -> Iterator[tuple[pa.Array, int, list[np.ndarray]]]:
    """Split a block that starts with `key_columns` into (names, side, columns)."""
    names = block.names(0, "node")
    if not types.column:
        yield names, 0, list(columns)
        return
    written = block.text(1, "side")
    sides = rows_in(pc.utf8_lower(written), pa.array(types.names))
    if sides.min() < 0:
        row = int(sides.argmin())
        raise block.error(row, f"the side is {clip(written[row])}: write head or tail")
    for side in range(len(types.names)):
        chosen = sides == side
        yield names.filter(chosen), side, [column[chosen] for column in columns]


def read_vectors(paths: list[Path], types: NodeTypes) -> Iterator[tuple[pa.Array, int, np.ndarray]]:
    """(names, side, matrix) from tables of nodes with one list column, or numeric columns."""
    width = None
    for path in paths:
        try:
            for block, titles in _vector_blocks(path, types):
                parts = [
                    block.numbers(at, title)
                    for at, title in enumerate(titles, 1 + bool(types.column))
                ]
                matrix = np.column_stack(parts)
                if matrix.shape[1] != (width := width or matrix.shape[1]):
                    raise block.error(
                        0, f"{matrix.shape[1]} values, not {width}: give each as many"
                    )
                for names, side, (rows,) in by_type(block, types, [matrix]):
                    yield names, side, rows
        except NoRowsError:
            if len(paths) == 1:
                raise
    if width is None:
        raise InputError(f"{paths[0]} is empty: it needs at least one row of data")


def _vector_blocks(path: Path, types: NodeTypes) -> Iterator[tuple[Block, list[str]]]:
    """Blocks of `key_columns` and then values, each with the titles of those values."""
    text = None if is_parquet(path) else TextFile(path, BLOCK_BYTES)
    if text and is_word2vec(text):
        yield from ((block, ["value"]) for block in read_word2vec(text, types))
        return
    table = TextTable(text, TextFormat()) if text else open_node_table(path)
    keys = key_columns(table, types)
    header = table.header or [f"column {index + 1}" for index in range(table.width)]
    # `trained` and `side` are what `gemb export` writes beside the vectors.
    values = [
        index
        for index, name in enumerate(header)
        if index not in keys and name.lower() not in ("", "trained", "side")
    ]
    if not values:
        raise InputError(f"{path} has names but no numbers: add a list or numeric columns")
    for block in table.blocks(keys + values):
        yield block, [header[index] for index in values]
