"""Reading `--nodes`: each node's type and readable name."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from stages.core.graph.node_tables import TYPE_TITLES
from stages.core.runtime.errors import InputError, clip_all
from stages.core.runtime.memory import BLOCK_BYTES
from stages.core.tables.block import MAX_NAME_BYTES, Block, Table
from stages.core.tables.dialect import rough_fields
from stages.core.tables.faults import NoRowsError
from stages.core.tables.files import is_parquet
from stages.core.tables.folders import KeyedTable
from stages.core.tables.lines import TextFile
from stages.core.tables.options import TextFormat
from stages.core.tables.parquet import ParquetTable
from stages.core.tables.paths import folder_keys
from stages.core.tables.text import TextTable
from stages.core.tables.words import is_number, letters_of, names_type
from stages.partition.sources import NodeSource

# For each role, the titles that its column may have. An earlier one goes before a later one.
_TITLES = {
    "node": ("node", "id", "nodeid", "entity", "entityid", "vertex", "vertexid"),
    "type": TYPE_TITLES,
    "name": ("name", "nodename", "entityname", "displayname", "title", "label"),
}
_ALL_TITLES = {title for titles in _TITLES.values() for title in titles}


def read_nodes(
    source: NodeSource, block_bytes: int = BLOCK_BYTES
) -> Iterator[tuple[Block, dict[str, pa.Array]]]:
    """Blocks, each with its `node` and whichever of `type` and `name` it has."""
    empty = True
    for path in source.files:
        try:
            table = _open(path, source, block_bytes)
        except NoRowsError:
            continue
        columns = _columns(table, source.node_type)
        for block in table.blocks(list(columns.values())):
            values = {
                role: _readable(block, at) if role == "name" else block.names(at, role)
                for at, role in enumerate(columns)
            }
            if source.node_type:
                values["type"] = pa.repeat(source.node_type, len(block))
            empty = False
            yield block, values
    if empty:
        raise InputError(f"{source.given} is empty: it needs at least one row of data")


def _open(path: Path, source: NodeSource, block_bytes: int) -> Table:
    table: Table
    if is_parquet(path):
        table = parquet = ParquetTable(path, block_bytes)
        index = parquet.index_name
        is_node = index and letters_of(index) in _TITLES["node"]
        if is_node and _find(parquet, "node") is None:
            parquet.use_index("node")
    else:
        text = TextFile(path, block_bytes)
        # A title may stand above the header.
        counts = [_count_titles(rough_fields(line)) for line in text.plain_lines[:5]]
        has_header = any(counts[:1]) or any(count > 1 for count in counts)
        table = TextTable(text, TextFormat(header=has_header or None))
    keys = folder_keys(path, [source.given])
    keys = {key: value for key, value in keys.items() if letters_of(key) in _TITLES["type"]}
    return KeyedTable(table, keys) if keys and table.header else table


def _count_titles(fields: list[str]) -> int:
    return 0 if any(map(is_number, fields)) else len(_ALL_TITLES & set(map(letters_of, fields)))


def _find(table: Table, role: str) -> int | None:
    titles = [letters_of(title) for title in table.header or []]
    return next((titles.index(title) for title in _TITLES[role] if title in titles), None)


def _columns(table: Table, node_type: str | None) -> dict[str, int]:
    if not table.header:
        return _by_position(table, node_type)
    found = {role: _find(table, role) for role in _TITLES if role != "type" or not node_type}
    if found["node"] is None:
        titles = {at: title for at, title in enumerate(table.header) if at != found.get("type")}
        likely = [
            at
            for at, title in titles.items()
            if letters_of(title).endswith("id") or (node_type and names_type(title, node_type))
        ]
        # In a table of `name` and `type`, the name is what the edges use.
        found["node"] = next(iter(likely or filter(titles.get, titles)), None)
    if found["node"] is None:
        raise InputError(
            f"{table.source} has no column of nodes among {clip_all(table.header)}: give it a "
            "header with `node`, `type` and, optionally, `name`"
        )
    if found["name"] in (None, found["node"]):
        found["name"] = 1 - found["node"] if node_type and table.width == 2 else None
    return {role: index for role, index in found.items() if index is not None}


def _by_position(table: Table, node_type: str | None) -> dict[str, int]:
    roles = ["node", "name"] if node_type else ["node", "type", "name"]
    distinct = [len(set(column)) for column in zip(*table.sample, strict=True)]
    # There are fewer types than names, so `node, name, type` shows itself.
    if table.width > len(roles) or (table.width == 3 and distinct[1] > distinct[2]):
        raise InputError(
            f"{table.source} does not tell which of its {table.width} columns is which: start it "
            "with a header that has `node`, `type` and, optionally, `name`"
        )
    return {role: index for index, role in enumerate(roles[: table.width])}


def _readable(block: Block, index: int) -> pa.Array:
    """On one line, so that any table can hold it. Empty where a node has none."""
    names = pc.replace_substring_regex(block.text(index, "name"), r"[\t\r\n\x00]+", " ")
    if (row := pc.index(pc.greater(pc.binary_length(names), MAX_NAME_BYTES), True).as_py()) >= 0:
        raise block.error(row, f"the name is over the limit of {MAX_NAME_BYTES} bytes: shorten it")
    return names
