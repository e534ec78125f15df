"""The names of nodes. Row i of `nodes.parquet` is node i, and rows are sorted by their keys.

The column `node` has the name that the edges use, and `name`, if it is there, a readable one. A row
group holds one type, and few bytes, so a few nodes are looked up without reading the rest.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from stages.core.graph.layout import Layout
from stages.core.graph.node_types import NodeTypes
from stages.core.storage.artifact import damaged_file
from stages.core.storage.checksums import FileCheck
from stages.core.tables.parquet import open_parquet

_GROUP_ROWS = 4096
_GROUP_BYTES = 4 << 20
# So many names are hashed within the CPU's cache.
_HASHED_ROWS = 1 << 14
# A file of so few row groups is checked before any use.
_FEW_GROUPS = 16


def read_relations(path: Path) -> pa.Array:
    try:
        return open_parquet(path).read()["relation"].combine_chunks()
    except (pa.ArrowException, OSError) as error:
        raise damaged_file(path, "is not a whole Parquet file") from error


@dataclass(frozen=True)
class NodeNames:
    """`check` is applied before a read that may touch half of the file."""

    path: Path
    layout: Layout
    types: NodeTypes
    seed: int
    check: FileCheck | None = None

    @cached_property
    def has_readable(self) -> bool:
        return "name" in self._metadata.schema.names

    def batches(
        self, column: str = "node", node_type: int | None = None
    ) -> Iterator[tuple[int, int, pa.Array]]:
        """A column in order, as (type, first node, names). A batch keeps to one type."""
        groups = range(len(self._starts) - 1) if node_type is None else self._groups_of(node_type)
        with self._opened(len(self._starts)) as file:
            for group in groups:
                start = self._starts[group]
                yield int(self.layout.type_of(start)), int(start), _read(file, group, column)

    def find(self, names: pa.Array, node_type: int) -> np.ndarray:
        """Each name's node, or -1.

        Keys are spread evenly, so a key tells about which row group has it. Reading that group
        splits the keys into those before it, those within it and those after it.
        """
        nodes, keys = np.full(len(names), -1), np.empty(len(names), np.uint64)
        for start in range(0, len(names), _HASHED_ROWS):
            part = slice(start, start + _HASHED_ROWS)
            keys[part] = self.types.keys(names[part], node_type, self.seed)
        order = keys.argsort()
        span = 2**64 >> (len(self.types.names) - 1).bit_length()
        # Some row groups, the bounds of their keys, and the rows and the keys to seek in them.
        floor = node_type * span
        pending = [(self._groups_of(node_type), floor, floor + span, order, keys[order])]
        with self._opened(len(names)) as file:
            while pending:
                groups, floor, ceiling, rows, keys = pending.pop()
                if not groups or not len(rows):
                    continue
                share = (int(keys[len(keys) // 2]) - floor) / (ceiling - floor + 1)
                batch = _read(file, group := self._group_at(groups, share), "node")
                low, high = self.key_range(batch, node_type)
                within = rows[keys.searchsorted(low) : keys.searchsorted(high, "right")]
                places = rows_in(names.take(within), batch)
                nodes[within[places >= 0]] = self._starts[group] + places[places >= 0]
                # Two names may share a key, so one at a group's edge is sought on both sides.
                before = slice(keys.searchsorted(low, "right"))
                after = slice(keys.searchsorted(high), None)
                pending += [
                    (range(groups.start, group), floor, int(low), rows[before], keys[before]),
                    (range(group + 1, groups.stop), int(high), ceiling, rows[after], keys[after]),
                ]
        return nodes

    def find_readable(self, names: pa.Array, node_type: int) -> tuple[np.ndarray, np.ndarray]:
        """Every node whose readable name is among `names`, as (that name's first row, node)."""
        groups, rows, nodes = self._groups_of(node_type), [], []
        # Each search builds a table of `names`, so it takes about as many nodes at once.
        step = 1 + len(names) // _GROUP_ROWS
        with self._opened(len(self._starts)) as file:
            for first in groups[::step]:
                some = range(first, min(first + step, groups.stop))
                found = rows_in(file.read_row_groups(some, ["name"])["name"], names)
                rows.append(found[found >= 0])
                nodes.append(self._starts[first] + np.flatnonzero(found >= 0))
        return np.concatenate(rows), np.concatenate(nodes)

    def take(self, nodes: np.ndarray, column: str = "node") -> pa.Array:
        wanted, inverse = np.unique(nodes, return_inverse=True)
        bounds = wanted.searchsorted(self._starts)
        groups, parts = np.flatnonzero(np.diff(bounds)).tolist(), [pa.array([], pa.string())]
        with self._opened(len(groups)) as file:
            for group in groups:
                rows = wanted[bounds[group] : bounds[group + 1]] - self._starts[group]
                parts.append(_read(file, group, column).take(rows))
        return pa.concat_arrays(parts).take(inverse)

    def describe(self, nodes: np.ndarray) -> dict[str, pa.Array]:
        """The columns that identify nodes in a table: `node`, any `side` or `type`, any `name`."""
        columns = {"node": self.take(nodes)}
        if self.types.column:
            columns[self.types.column] = pa.array(self.types.names).take(self.layout.type_of(nodes))
        if self.has_readable:
            columns["name"] = self.take(nodes, "name")
        return columns

    def key_range(self, batch: pa.Array, node_type: int) -> np.ndarray:
        ends = pa.concat_arrays([batch[:1], batch[-1:]])
        return self.types.keys(ends, node_type, self.seed)

    @cached_property
    def _metadata(self) -> pq.FileMetaData:
        with self._damage_reported(), open_parquet(self.path) as file:
            return file.metadata

    @cached_property
    def _starts(self) -> np.ndarray:
        """Each row group's first node, and then the count of nodes."""
        groups = map(self._metadata.row_group, range(self._metadata.num_row_groups))
        starts = np.cumsum([0, *(group.num_rows for group in groups)])
        if starts[-1] != self.layout.nodes:
            raise damaged_file(self.path, f"has {starts[-1]} nodes, not {self.layout.nodes}")
        return starts

    def _groups_of(self, node_type: int) -> range:
        return range(*self._starts.searchsorted(self.layout.type_range(node_type)))

    def _group_at(self, groups: range, share: float) -> int:
        """The one that holds the node which lies this far through them."""
        first, end = self._starts[groups.start], self._starts[groups.stop]
        node = min(first + int(share * (end - first)), end - 1)
        return int(self._starts.searchsorted(node, "right")) - 1

    @contextmanager
    def _opened(self, groups_wanted: int) -> Iterator[pq.ParquetFile]:
        if self.check and len(self._starts) <= max(_FEW_GROUPS, 2 * groups_wanted):
            self.check.finish()
        with self._damage_reported(), pa.OSFile(os.fsencode(self.path)) as stream:
            yield pq.ParquetFile(stream, metadata=self._metadata, pre_buffer=False)

    @contextmanager
    def _damage_reported(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            if self.check:
                self.check.finish()
            raise damaged_file(self.path, "is not a whole Parquet file") from error


def _read(file: pq.ParquetFile, group: int, column: str) -> pa.Array:
    chunks = file.read_row_group(group, [column], use_threads=False).column(0)
    return chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()


def rows_in(names: pa.Array, among: pa.Array) -> np.ndarray:
    """The first row of `among` that holds each name, or -1."""
    if 8 * len(names) < len(among):
        # A table of the few is much quicker to build than one of the many.
        rows = pc.indices_nonzero(pc.is_in(among, names)).to_numpy().astype(np.int64)
        places = pc.index_in(names, among.take(rows)).fill_null(-1).to_numpy()
        return np.append(rows, -1)[places]
    return pc.index_in(names, among).fill_null(-1).to_numpy().astype(np.int64)


def row_group_size(names: pa.Array) -> int:
    return max(1, min(_GROUP_ROWS, _GROUP_BYTES * len(names) // max(1, names.nbytes)))
