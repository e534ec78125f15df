"""What a user asks, from flags or from a file, as columns of text."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from stages.core.graph.edge_titles import end_types, relation_by_header
from stages.core.graph.model import Model
from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.job import Progress
from stages.core.runtime.memory import BLOCK_BYTES
from stages.core.tables.block import Block, Table
from stages.core.tables.columns import Expected
from stages.core.tables.dialect import names_columns, rough_fields
from stages.core.tables.edges.file import EdgeFile, open_edges
from stages.core.tables.faults import NoRowsError, offering_flags
from stages.core.tables.files import find_column, is_parquet, open_table
from stages.core.tables.lines import TextFile
from stages.core.tables.options import TextFormat
from stages.core.tables.paths import folder_keys, list_files
from stages.core.tables.text import TextTable

ROLES = ("node", "head", "relation", "tail")
# An array of text holds 2 GiB at most.
_MOST_PART_BYTES = 1 << 30
_PLACE, _OTHER = "place", "other:"


@dataclass(frozen=True)
class Questions:
    """Rows with some of `ROLES`, and perhaps a node's type under a name like `head_type`.

    A file's rows also have their place, and its other columns. `sources` names the files.
    """

    rows: pa.RecordBatch
    sources: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, column: str) -> bool:
        return column in self.rows.schema.names

    def __getitem__(self, column: str) -> pa.Array:
        return self.rows[column]

    @property
    def roles(self) -> list[str]:
        return [name for name in self.rows.schema.names if name in ROLES]

    @property
    def others(self) -> dict[str, pa.Array]:
        names = [name for name in self.rows.schema.names if name.startswith(_OTHER)]
        return {name.removeprefix(_OTHER): self[name] for name in names}

    def where(self, row: int) -> str:
        """The start of a message about a row."""
        if _PLACE not in self:
            return ""
        file, number = divmod(self[_PLACE][row].as_py(), 1 << 40)
        return f"{self.sources[file]} {number}: "

    def with_relation(self, relation: str | None) -> "Questions":
        if relation is None:
            return self
        if "relation" in self:
            raise InputError("the file has a relation column: drop --relation")
        rows = self.rows.append_column("relation", pa.repeat(relation, len(self)))
        renamed = {"node": "head", "node_type": "head_type"}
        names = [renamed.get(name, name) for name in rows.schema.names]
        return Questions(rows.rename_columns(names), self.sources)


@dataclass
class QuestionFile:
    """A file, or a folder of files, of queries or of whole edges."""

    path: Path
    text: TextFormat
    model: Model
    progress: Progress
    _sources: list[str] = field(default_factory=list)

    def queries(self, most_rows: int) -> Iterator[Questions]:
        def read(file: Path) -> Iterator[pa.RecordBatch]:
            with offering_flags():
                table = self._open_queries(file)
                columns = self._query_columns(table)
                yield from self._batches(table.blocks(list(columns.values())), list(columns))

        return self._parts(self._of_all_files(read), most_rows)

    def edges(
        self, spec: str | None, relation: str | None, most_rows: int, keep_others: bool
    ) -> Iterator[Questions]:
        """`relation` is the value of `--relation`, which the caller applies."""

        def read(file: Path) -> Iterator[pa.RecordBatch]:
            implied = relation_by_header(self.model, file, self.text) if relation is None else None
            expected = Expected(end_types(self.model, implied or relation), spare=True)
            keys = folder_keys(file, [self.path])
            opened = open_edges(file, self.text, spec, self.progress, keys, expected=expected)
            opened.columns = self._edge_columns(opened, keep_others)
            for batch in self._batches(opened.blocks(), list(opened.columns)):
                if implied and "relation" not in opened.columns:
                    batch = batch.add_column(1, "relation", pa.repeat(implied, len(batch)))
                yield batch

        return self._parts(self._of_all_files(read), most_rows)

    def _open_queries(self, file: Path) -> Table:
        """In a list of one name a line, a space is part of the name."""
        if is_parquet(file) or self.text.delimiter:
            return open_table(file, self.text)
        text = TextFile(file, BLOCK_BYTES, self.text.skip_lines, self.text.comments)
        words = rough_fields("".join(text.plain_lines[:1]))
        if names_columns(words):
            is_list = len(words) == 1
        else:
            ends_in_relation = "".join(words[-1:]) in self.model.relation_names.to_pylist()
            is_list = self.model.names.has_readable and not ends_in_relation
        delimiter = ("," if text.suffix == ".csv" else "tab") if is_list else None
        return TextTable(text, replace(self.text, delimiter=delimiter))

    def _of_all_files(
        self, read: Callable[[Path], Iterator[pa.RecordBatch]]
    ) -> Iterator[pa.RecordBatch]:
        files = list_files([self.path])
        if all(map(is_parquet, files)):
            self.progress.no_effect("on Parquet files", **self.text.flags)
        for file in files:
            try:
                yield from read(file)
            except NoRowsError:
                if len(files) == 1:
                    raise

    def _batches(self, blocks: Iterator[Block], names: list[str]) -> Iterator[pa.RecordBatch]:
        for block in blocks:
            if self._sources[-1:] != [source := f"{block.source}, {block.unit}"]:
                self._sources.append(source)
            columns = {
                name: block.columns[at] if name.startswith(_OTHER) else block.names(at, name)
                for at, name in enumerate(names)
            }
            places = block.numbers_in_file.astype(np.int64) + ((len(self._sources) - 1) << 40)
            yield pa.record_batch({**columns, _PLACE: places})

    def _parts(self, batches: Iterable[pa.RecordBatch], most_rows: int) -> Iterator[Questions]:
        """Each part costs a pass over the model, so small blocks and files are joined."""
        held: list[pa.RecordBatch] = []
        rows = size = 0
        schema = None
        for batch in batches:
            batch = self._conformed(batch, schema := schema or batch.schema)
            while len(batch):
                held.append(batch.slice(0, most_rows - rows))
                batch = batch.slice(len(held[-1]))
                rows, size = rows + len(held[-1]), size + held[-1].nbytes
                if rows == most_rows or size > _MOST_PART_BYTES:
                    yield Questions(pa.concat_batches(held), self._sources)
                    held, rows, size = [], 0, 0
        if held:
            yield Questions(pa.concat_batches(held), self._sources)

    def _conformed(self, batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
        """All the files of a folder give one table, with the columns of the first."""
        if batch.schema == schema:
            return batch
        source = self._sources[-1].rpartition(",")[0]
        own, first = (
            {name for name in each.names if not name.startswith(_OTHER)}
            for each in (batch.schema, schema)
        )
        if own != first:
            raise InputError(f"{source} has other columns than the files before it: ask it apart")
        columns = []
        for wanted in schema:
            try:
                columns.append(batch[wanted.name].cast(wanted.type))
            except (KeyError, pa.ArrowException):
                columns.append(pa.nulls(len(batch), wanted.type))
                self.progress.warn(
                    f"the files of {self.path} differ in the column "
                    f"{clip(wanted.name.removeprefix(_OTHER))}: it is left empty for some"
                )
        return pa.record_batch(columns, schema=schema)

    def _type_columns(self, table: Table, roles: Collection[str]) -> dict[str, int]:
        """The columns that give the types of the nodes in `roles`."""
        types, titles = self.model.types, {}
        if types.named:
            titles = {f"{role}_type": f"{role}_type" for role in roles if role != "relation"}
        if types.column and "node" in roles:
            titles[types.column] = "node_type"
        header = [name.lower() for name in table.header or []]
        found = {titles[name]: index for index, name in enumerate(header) if name in titles}
        # A user's own column may be called `side` too.
        return {
            name: index
            for name, index in found.items()
            if types.named or all(row[index] in types.names for row in table.sample)
        }

    def _edge_columns(self, opened: EdgeFile, keep_others: bool) -> dict[str, int]:
        table = opened.table
        columns = {role: opened.columns[role] for role in ROLES if role in opened.columns}
        columns |= self._type_columns(table, columns)
        roles = {index: role for role, index in (opened.columns | opened.idle).items()}
        for index in range(table.width) if keep_others else ():
            name = table.header[index] if table.header else roles.get(index, f"column_{index + 1}")
            # A spreadsheet's margin, or the unnamed index that pandas writes, is not kept.
            if index not in columns.values() and name:
                repeated = _OTHER + name in columns
                columns[_OTHER + name + (f"_{index + 1}" if repeated else "")] = index
        return columns

    def _query_columns(self, table: Table) -> dict[str, int]:
        if not table.header and table.width <= 2:
            return {"node": 0} if table.width == 1 else {"head": 0, "relation": 1}
        found = {role: find_column(table, role) for role in ("node", "head", "tail", "relation")}
        named = {role: index for role, index in found.items() if index is not None}
        typed = self._type_columns(table, named)
        # Elsewhere `type` is a word for the relation.
        named = {role: index for role, index in named.items() if index not in typed.values()}
        if set(named) - {"relation"} in ({"head"}, {"tail"}) or set(named) == {"node"}:
            return named | typed
        raise InputError(
            f"{table.source} needs a header that says what to find: `node` for neighbours, "
            "`head,relation` for tails or `tail,relation` for heads. To score whole edges, use "
            "--edges"
        )
