"""Tables with a row for each node: features, labels and outside vectors."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.graph.layout import SIDE_NAMES
from stages.core.graph.names import rows_in
from stages.core.runtime.errors import InputError, clip
from stages.core.tables.block import Block, Table
from stages.core.tables.dialect import TextFormat
from stages.core.tables.files import find_column, open_table


def key_columns(table: Table, bipartite: bool) -> list[int]:
    """The column of the node and, for a bipartite graph, that of its side."""
    node = find_column(table, "node") or 0
    if not bipartite:
        return [node]
    if (side := find_column(table, "side")) is None:
        raise InputError(
            f"{table.source} needs a `side` column (head or tail), since the graph is bipartite"
        )
    return [node, side]


def by_side(
    block: Block, bipartite: bool, columns: Sequence[np.ndarray]
) -> Iterator[tuple[pa.Array, int, list[np.ndarray]]]:
    """Split a block that starts with `key_columns` into (names, side, columns)."""
    names = block.names(0, "node")
    if not bipartite:
        yield names, 0, list(columns)
        return
    written = block.text(1, "side")
    sides = rows_in(pc.utf8_lower(written), pa.array(SIDE_NAMES))
    if sides.min() < 0:
        row = int(sides.argmin())
        raise block.error(row, f"the side is {clip(written[row])}: write head or tail")
    for side in range(len(SIDE_NAMES)):
        chosen = sides == side
        yield names.filter(chosen), side, [column[chosen] for column in columns]


def read_vectors(paths: list[Path], bipartite: bool) -> Iterator[tuple[pa.Array, int, np.ndarray]]:
    """(names, side, matrix) from tables of nodes with one list column, or numeric columns."""
    width = None
    for path in paths:
        table = open_table(path, TextFormat())
        keys = key_columns(table, bipartite)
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
            matrix = np.column_stack(
                [block.numbers(at, header[index]) for at, index in enumerate(values, len(keys))]
            )
            if matrix.shape[1] != (width := width or matrix.shape[1]):
                raise block.error(0, f"{matrix.shape[1]} values, not {width}: give each as many")
            for names, side, (rows,) in by_side(block, bipartite, [matrix]):
                yield names, side, rows
    if width is None:
        raise InputError(f"{paths[0]} is empty: it needs at least one row of data")
