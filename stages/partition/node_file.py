"""Reading `--nodes`: each node's type and readable name."""

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from stages.core.graph.node_tables import NodeTables, is_type_title
from stages.core.tables.block import MAX_NAME_BYTES, Block
from stages.core.tables.roles import Roles, Spec
from stages.core.tables.rows import Rows
from stages.core.tables.words import is_number, letters_of, names_type
from stages.partition.sources import NodeSource

# An earlier title goes before a later one.
_NAME_TITLES = ("name", "nodename", "entityname", "displayname", "title", "label")


def read_nodes(source: NodeSource, tables: NodeTables) -> Iterator[Block]:
    """Blocks, each with its `node` and whichever of `type` and `name` it has."""
    own_type = source.node_type

    def knows(word: str) -> bool:
        is_own = own_type and names_type(word, own_type)
        return bool(is_own or is_type_title(word) or letters_of(word) in _NAME_TITLES)

    spec = Spec("--node-columns", ("node", "type", "name"), "node=NAME,type=NAME", source.columns)
    for roles in tables.open([source.given], spec, knows=knows):
        if not roles.table.has_header and not spec.places:
            _by_position(roles, own_type)
        elif not spec.places:
            _by_titles(roles, tables, own_type)
        if "node" not in roles.found or not (
            own_type or tables.types.named or "type" in roles.found
        ):
            raise roles.doubt(
                "none is known to hold the types" if "node" in roles.found else "none is the node",
                f"{spec.example} or, if all nodes are of one type, --nodes TYPE={source.given}",
            )
        for block in Rows(roles.table, roles.found, tables.reading.text).blocks():
            columns = {"node": block.names("node")}
            if own_type or "type" in block:
                columns["type"] = pa.repeat(own_type, len(block)) if own_type else _types(block)
            if "name" in block:
                columns["name"] = _readable(block)
            yield block.with_columns(columns)
        tables.incomplete[roles.table.source] += roles.table.counts["incomplete_rows"]


def _by_titles(roles: Roles, tables: NodeTables, own_type: str | None) -> None:
    if not own_type:
        # Neo4j calls a node's type its label.
        roles.take(
            "type",
            lambda t: letters_of(t) == "type",
            is_type_title,
            lambda t: t.lower() == ":label",
        )
    if not own_type and not tables.types.named:
        roles.take("type", lambda title: letters_of(title) in ("category", "class", "labels"))
    tables.take_node(roles, own_type)
    kind = own_type or roles.title("node")

    def is_own_name(title: str) -> bool:
        stem = re.sub("(?:name|title)$", "", letters_of(title))
        return stem != letters_of(title) and names_type(stem, kind)

    tests = [lambda title, own=each: letters_of(title) == own for each in _NAME_TITLES]
    roles.take("name", tests[0], is_own_name, *tests[1:], or_none=True)
    if own_type and len(roles.free) == len(roles.found) == 1 and "name" not in roles.declined:
        roles.found["name"] = roles.free[0]
    # A column like `film_id` gives the type of all rows.
    number = tables.type_titled(roles.title("node"))
    if not own_type and number >= 0 and "type" not in roles.found:
        roles.found["type"] = roles.table.add_constant("type", tables.types.names[number])


def _by_position(roles: Roles, own_type: str | None) -> None:
    if not own_type:
        roles.take("type", is_type_title)
    usual = ["node", "name"] if own_type or "type" in roles.found else ["node", "type", "name"]
    columns = [index for index in roles.free if index not in roles.table.keys]
    sample = [roles.table.sample[index] for index in columns]
    distinct = [len(set(column)) for column in sample]
    # Names are words that hardly repeat, and there are fewer types than names.
    is_clear = len(columns) <= len(usual) and (len(columns) < 3 or distinct[1] <= distinct[2])
    if usual[1] == "name" and len(columns) > 2:
        is_clear = distinct[1] > 0.9 * distinct[0] and not all(map(is_number, sample[1]))
        # Spaces would cut a name into words.
        is_clear &= getattr(roles.table, "delimiter", None) != " "
    if not is_clear:
        raise roles.doubt("their roles are not known")
    roles.found |= zip(usual, columns, strict=False)


def _types(block: Block) -> pa.Array:
    """Neo4j and JSON may give the one type as a list."""
    rows, owners = block.each("type")
    if len(rows) > len(block):
        raise rows.error(
            int((owners[1:] == owners[:-1]).argmax()), "it has several types: keep one"
        )
    return rows.names("type")


def _readable(block: Block) -> pa.Array:
    """On one line, so that any table can hold it. Empty where a node has none."""
    names = pc.replace_substring_regex(block.text("name"), r"[\t\r\n\x00]+", " ")
    names = pc.replace_substring_regex(names, r"^(?:\\N|NULL)$", "")
    if (row := pc.index(pc.greater(pc.binary_length(names), MAX_NAME_BYTES), True).as_py()) >= 0:
        raise block.error(row, f"the name is over the limit of {MAX_NAME_BYTES} bytes: shorten it")
    return names
