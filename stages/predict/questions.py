"""What a user asks, from flags or from a file, as columns of text."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from stages.core.graph.edge_files import EdgeFlags, open_edges
from stages.core.graph.model import Model
from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.job import Progress
from stages.core.tables.edges.roles import TYPES, Expected
from stages.core.tables.rows import COPIED, Rows, note_incomplete
from stages.predict.options import PredictOptions
from stages.predict.query_file import open_queries

ROLES = ("node", "head", "relation", "tail")
# An array of text holds 2 GiB at most.
_MOST_PART_BYTES = 1 << 30
_PLACE = "place"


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
        names = [name for name in self.rows.schema.names if name.startswith(COPIED)]
        return {name.removeprefix(COPIED): self[name] for name in names}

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


def side_file_flags(options: PredictOptions) -> EdgeFlags:
    """For `--exclude-edges` and `--with-edges`. The questions' file has the flags first."""
    columns, text = None if options.edges else options.columns, options.text
    if options.edges or options.queries:
        return EdgeFlags(columns, shared=text, relation=options.relation)
    return EdgeFlags(columns, text, relation=options.relation)


@dataclass
class QuestionFile:
    """A file, or a folder of files, of queries or of whole edges."""

    path: Path
    flags: EdgeFlags
    model: Model
    progress: Progress
    _sources: list[str] = field(default_factory=list)

    def queries(self, most_rows: int) -> Iterator[Questions]:
        files = open_queries(self.model, self.path, self.flags, self.progress)
        return self._parts((batch for rows in files for batch in self._batches(rows)), most_rows)

    def edges(self, most_rows: int, are_known: bool = False) -> Iterator[Questions]:
        """Edges that `are_known` need no other columns, and a day may have brought none."""

        def batches() -> Iterator[pa.RecordBatch]:
            expected, model, flags = Expected(spare=True), self.model, self.flags
            files = open_edges(model, self.path, flags, expected, self.progress, None, are_known)
            for rows, told in files:
                found = {role: rows.roles[role] for role in (*ROLES, *TYPES) if role in rows.roles}
                found |= {} if are_known else _other_columns(rows, found)
                for batch in self._batches(replace(rows, roles=found)):
                    # The caller applies `--relation` to rows that have none.
                    if told and "relation" not in found and (are_known or flags.relation is None):
                        batch = batch.add_column(1, "relation", pa.repeat(told, len(batch)))
                    yield batch

        return self._parts(batches(), most_rows)

    def _batches(self, rows: Rows) -> Iterator[pa.RecordBatch]:
        for block in rows.blocks():
            if self._sources[-1:] != [source := f"{block.source}, {block.unit}"]:
                self._sources.append(source)
            columns = {
                role: block[role] if role.startswith(COPIED) else block.names(role)
                for role in rows.roles
            }
            places = block.numbers_in_file.astype(np.int64) + ((len(self._sources) - 1) << 40)
            yield pa.record_batch({**columns, _PLACE: places})
        note_incomplete(rows.table, self.progress)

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
            {name for name in each.names if not name.startswith(COPIED)}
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
                    f"{clip(wanted.name.removeprefix(COPIED))}: it is left empty for some"
                )
        return pa.record_batch(columns, schema=schema)


def _other_columns(rows: Rows, used: dict[str, int]) -> dict[str, int]:
    """A spreadsheet's margin, or the unnamed index that pandas writes, is not kept."""
    table, columns = rows.table, {}
    roles = {index: role for role, index in rows.roles.items()}
    for index, title in enumerate(table.titles):
        name = title or ("" if table.has_header else roles.get(index, f"column_{index + 1}"))
        is_kept = name and (index not in table.keys or index in roles)
        if index not in used.values() and is_kept:
            columns[COPIED + name + (f"_{index + 1}" if COPIED + name in columns else "")] = index
    return columns
