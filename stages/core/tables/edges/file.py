"""Open a file of edges: choose its reader, and give its columns their roles."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa

from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.job import Progress
from stages.core.runtime.memory import BLOCK_BYTES
from stages.core.tables.block import Block, Table
from stages.core.tables.columns import ROLES, Expected, edge_columns, named_in
from stages.core.tables.dialect import names_columns, rough_fields
from stages.core.tables.edges.adjlist import AdjacencyReader, has_ragged_lists, is_adjlist
from stages.core.tables.edges.mtx import MatrixReader, is_mtx
from stages.core.tables.edges.networkx import NetworkxReader, is_networkx
from stages.core.tables.edges.ntriples import TripleReader, is_ntriples
from stages.core.tables.edges.rows import FormatReader
from stages.core.tables.faults import LayoutError, NoRowsError, offering_flags
from stages.core.tables.files import is_parquet
from stages.core.tables.folders import KeyedTable
from stages.core.tables.foreign import refuse_text
from stages.core.tables.lines import TextFile
from stages.core.tables.options import TextFormat
from stages.core.tables.parquet import ParquetTable
from stages.core.tables.text import TextTable
from stages.core.tables.words import is_number, names_type, role_of

# For each format, the sign that leaves no doubt of it, and its reader.
_FORMATS: dict[str, tuple[Callable[[TextFile], bool], type[FormatReader]]] = {
    "mtx": (is_mtx, MatrixReader),
    "adjlist": (is_adjlist, AdjacencyReader),
    "ntriples": (is_ntriples, TripleReader),
    "networkx": (is_networkx, NetworkxReader),
}
_COUNT_ABOVE_NUMBERS = re.compile(r"\s*\d+ *\n(?:\d+[ \t]+\d+[ \t]+\d+ *(?:\n|\Z))+\s*\Z")


@dataclass
class EdgeFile:
    """`table` has the columns of `reader`, and then any that the folders' names give."""

    reader: Table
    table: Table
    columns: dict[str, int]
    text: TextFile | None = None
    # The format that the file has the sign of, if flags had it read as a table.
    passed_over: str | None = None
    # Columns that have a role, but are not read.
    idle: dict[str, int] = field(default_factory=dict)

    @property
    def source(self) -> str:
        return self.reader.source

    @property
    def column_roles(self) -> dict[str, str]:
        """The role of each column that has one, by its name or else its place."""
        names = self.table.header or [""] * self.table.width
        return {
            (names.count(names[index]) == 1 and names[index]) or f"column {index + 1}": role
            for role, index in sorted((self.columns | self.idle).items(), key=lambda pair: pair[1])
        }

    @property
    def end_titles(self) -> list[str]:
        """What the header, if there is one, calls the head and the tail."""
        header = self.table.header
        return [header[self.columns[end]] for end in ("head", "tail")] if header else []

    def blocks(self, take_lone_nodes: Callable[[pa.Array], None] | None = None) -> Iterator[Block]:
        """The blocks have their columns in the order of `columns`."""
        try:
            with offering_flags():
                for block in self.table.blocks(list(self.columns.values())):
                    self._hand_over(take_lone_nodes)
                    yield block
        except InputError as error:
            if self.text and isinstance(self.reader, TextTable):
                raise _better_advice(error, self.text, self.passed_over) from error
            raise
        self._hand_over(take_lone_nodes)

    def _hand_over(self, take: Callable[[pa.Array], None] | None) -> None:
        while isinstance(self.reader, AdjacencyReader) and self.reader.lone_nodes:
            names = self.reader.lone_nodes.pop()
            if take and len(names):
                take(names)


def open_edges(
    path: Path,
    asked: TextFormat,
    spec: str | None,
    progress: Progress,
    keys: dict[str, str] | None = None,
    block_bytes: int = BLOCK_BYTES,
    expected: Expected | None = None,
    own_layout: bool = False,
) -> EdgeFile:
    """`spec` is `--columns`, and `keys` are those of the file's Hive folders.

    With `own_layout`, the text flags may be meant for other files, and yield to this one's top.
    """
    expected = expected or Expected()
    if is_parquet(path):
        parquet = ParquetTable(path, block_bytes)
        index, roles = parquet.index_name or "", set(map(role_of, parquet.header or []))
        if index.lower() in named_in(spec) or role_of(index) in {"head", "tail"} - roles:
            parquet.use_index(index)
        with offering_flags():
            return _with_roles(parquet, spec, expected, keys or {}, progress)

    text = TextFile(path, block_bytes, asked.skip_lines, asked.comments)
    name = sign = asked.format or _format_by_sign(text)
    # Columns that are listed by position are those of a table, as the user sees it.
    if not asked.format and sign != "mtx" and spec and not named_in(spec):
        name = "table"
    with offering_flags():
        if name != "table":
            reader = _FORMATS[name][1](text, asked)
            idle = replace(asked, format=None, skip_lines=0, **dict.fromkeys(reader.flags))
            progress.no_effect(f"on the format {name}", **idle.flags)
            return _with_roles(reader, spec, expected, keys or {}, progress, text)
    passed_over = sign if sign != name else None
    try:
        with offering_flags():
            names = named_in(spec) - {key.lower() for key in keys or {}}
            if expected.types:
                names = names or _titles_of_types(text, expected.types)
            if own_layout:
                asked = _flags_that_fit(asked, text, has_header=bool(names))
            table = TextTable(text, asked, names)
            file = _with_roles(table, spec, expected, keys or {}, progress, text)
    except NoRowsError:
        raise
    except InputError as error:
        raise _better_advice(error, text, passed_over, spec) from error
    return replace(file, passed_over=passed_over)


def _format_by_sign(text: TextFile) -> str:
    refuse_text(text.source, "\n".join(text.plain_lines[:50]).lstrip()[:4096] + "\n")
    return next((name for name, (has_sign, _) in _FORMATS.items() if has_sign(text)), "table")


def _first_words(text: TextFile) -> list[str]:
    return rough_fields("".join(text.plain_lines[:1]))


def _titles_of_types(text: TextFile, types: tuple[str, str]) -> frozenset[str]:
    """A first row that names both types, like `film,genre`, is the header."""
    titles = {
        word.lower() for word in _first_words(text) for each in types if names_type(word, each)
    }
    return frozenset(titles if len(titles) > 1 else ())


def _flags_that_fit(asked: TextFormat, text: TextFile, has_header: bool) -> TextFormat:
    separator = asked.separator or ""
    if not all(separator in line for line in text.plain_lines[-1:]) and separator != " ":
        asked = replace(asked, delimiter=None)
    if asked.header is False and (has_header or names_columns(_first_words(text))):
        asked = replace(asked, header=None)
    return asked


def _better_advice(
    error: InputError, text: TextFile, sign: str | None, spec: str | None = None
) -> InputError:
    """For a file that is no table, where a table's remedies would lose or misread its rows."""
    if sign:
        return InputError(
            f"{text.source} has the format {sign}: drop --columns, to read it as such"
        )
    layout = error.__cause__
    cause = layout.cause if isinstance(layout, LayoutError) else text.source
    if has_ragged_lists(text):
        return InputError(
            f"{cause}: its lines differ in length: give --format adjlist if each is a node and its "
            "neighbours, or else give every line the same fields"
        )
    if spec is None and _COUNT_ABOVE_NUMBERS.match(text.top):
        return InputError(
            f"{text.source}, line {text.first_line}: a count stands above rows of three numbers: "
            f"give --skip-lines {text.first_line} with --columns head,tail,relation (OpenKE's "
            "order) or with --columns head,tail,weight"
        )
    return InputError(str(error))


def _with_roles(
    reader: Table,
    spec: str | None,
    expected: Expected,
    keys: dict[str, str],
    progress: Progress,
    text: TextFile | None = None,
) -> EdgeFile:
    own = {name.lower() for name in reader.header or []}
    keys = {key: value for key, value in keys.items() if key.lower() not in own}
    used = {key: keys[key] for key in _keys_with_roles(reader, spec, expected, keys)}
    table = KeyedTable(reader, used) if used else reader
    ends_in_keys = {"head", "tail"} & set(map(role_of, used))
    if spec or ends_in_keys:
        columns = edge_columns(table, spec, expected, progress)
    else:
        named = reader.roles if isinstance(reader, FormatReader) else None
        columns = dict(named or edge_columns(reader, None, expected, progress))
        for index, key in enumerate(used, reader.width):
            columns.setdefault(str(role_of(key)), index)
    if "relation" not in columns and not named_in(spec) and not expected.types:
        _warn_of_keys({key: value for key, value in keys.items() if key not in used}, progress)
    idle = {"time": columns.pop("time")} if "time" in columns and not expected.time else {}
    return EdgeFile(reader, table, columns, text, idle=idle)


def _keys_with_roles(
    reader: Table, spec: str | None, expected: Expected, keys: dict[str, str]
) -> list[str]:
    """A key may only divide the files. It is a column if its name or `spec` says so."""
    if spec is None:
        taken = {role_of(name) for name in reader.header or []}
        taken |= set() if expected.time else {"time"}
        return [key for key in keys if role_of(key) in set(ROLES) - taken]
    if named_in(spec):
        return [key for key in keys if key.lower() in named_in(spec)]
    return list(keys) if len(spec.split(",")) > reader.width else []


def _warn_of_keys(unused: dict[str, str], progress: Progress) -> None:
    for key, value in unused.items():
        divides = is_number(re.sub(r"[-:/ T]", "", value)) or role_of(key) in ("time", "split")
        if role_of(key) == "relation" or not divides:
            progress.warn(
                f"the folders' key {clip(key)} is not read: if it is the relation, list it after "
                "the files' own columns, like --columns head,tail,relation"
            )
