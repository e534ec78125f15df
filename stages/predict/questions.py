"""What a user asks, from flags or from a file, as columns of names."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from stages.core.graph.model import Model
from stages.core.graph.names import rows_in
from stages.core.runtime.errors import InputError, clip_all
from stages.core.runtime.job import Progress
from stages.core.tables.block import Block, Table
from stages.core.tables.dialect import TextFormat
from stages.core.tables.edges.file import open_edges
from stages.core.tables.faults import NoRowsError, offering_flags
from stages.core.tables.files import find_column, is_parquet, list_files, open_table
from stages.core.tables.folders import folder_keys


@dataclass(frozen=True)
class Questions:
    """The columns are some of `node`, `head`, `relation` and `tail`."""

    columns: dict[str, pa.Array]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def parts(self, rows: int) -> Iterator["Questions"]:
        for start in range(0, len(self), rows):
            yield Questions(
                {role: names.slice(start, rows) for role, names in self.columns.items()}
            )

    def nodes(self, model: Model, role: str, side: int) -> np.ndarray:
        return model.names.find(self.columns[role], side)

    def relations(self, model: Model) -> np.ndarray:
        if "relation" in self.columns:
            return rows_in(self.columns["relation"], model.relation_names)
        if model.relation_count > 1:
            raise InputError(
                f"{model.path} has {model.relation_count} relations: give --relation, one of "
                f"{clip_all(model.relation_names[:7].to_pylist())}"
            )
        return np.zeros(len(self), np.int64)

    def with_relation(self, relation: str | None) -> "Questions":
        if relation is None:
            return self
        if "relation" in self.columns:
            raise InputError("the file has a relation column: drop --relation")
        columns = dict(self.columns)
        if "node" in columns:
            columns["head"] = columns.pop("node")
        return Questions({**columns, "relation": pa.repeat(relation, len(self))})


def read_questions(
    path: Path, edges: bool, spec: str | None, text: TextFormat, progress: Progress
) -> Iterator[Questions]:
    files = list_files([path])
    if all(map(is_parquet, files)):
        progress.no_effect("on Parquet files", **text.flags)
    for file in files:
        try:
            if edges:
                opened = open_edges(file, text, spec, progress, folder_keys(file, [path]))
                opened.columns.pop("weight", None)
                yield from _questions(opened.blocks(), list(opened.columns))
                continue
            with offering_flags():
                table = open_table(file, text)
                columns = _query_columns(table)
                yield from _questions(table.blocks(list(columns.values())), list(columns))
        except NoRowsError:
            if len(files) == 1:
                raise


def _questions(blocks: Iterator[Block], roles: list[str]) -> Iterator[Questions]:
    for block in blocks:
        yield Questions({role: block.names(at, role) for at, role in enumerate(roles)})


def _query_columns(table: Table) -> dict[str, int]:
    found = {role: find_column(table, role) for role in ("node", "head", "tail", "relation")}
    named = {role: index for role, index in found.items() if index is not None}
    if not table.header and table.width <= 2:
        return {"node": 0} if table.width == 1 else {"head": 0, "relation": 1}
    if set(named) - {"relation"} in ({"head"}, {"tail"}) or set(named) == {"node"}:
        return named
    raise InputError(
        f"{table.source} needs a header that says what to find: `node` for neighbours, "
        "`head,relation` for tails or `tail,relation` for heads. To score whole edges, use --edges"
    )
