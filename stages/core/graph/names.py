"""The names of nodes. Row i of `nodes.parquet` is node i, and each type is sorted by a hash.

The column `node` has the name that the edges use, and `name`, if it is there, a readable one. A row
group holds one type, and few bytes, so a few nodes are looked up without reading the rest.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from stages.core.graph.layout import Layout
from stages.core.graph.node_types import ANY_TYPE, NodeTypes
from stages.core.runtime.arrays import ranges
from stages.core.runtime.memory import CACHED_ROWS, blocks
from stages.core.storage.artifact import damaged_file
from stages.core.storage.checksums import FileCheck
from stages.core.storage.hashing import hash_names, string_buffers
from stages.core.tables.parquet import open_parquet

UNKNOWN, AMBIGUOUS = -1, -2
# So many names, or bytes of them, are worth a pass of their own.
LARGE_ROWS, _LARGE_BYTES = 1 << 16, 2 << 20
_GROUP_ROWS = 4096
_GROUP_BYTES = 4 << 20
# A file of so few row groups is checked before any use.
_FEW_GROUPS = 16
_NONE = np.zeros(0, np.int64)
# Rows of the names that were sought, and for each a node that it names. A row may have several.
Matches = tuple[np.ndarray, np.ndarray]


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

    def large_batches(self) -> Iterator[tuple[int, int, pa.Array]]:
        """Yield `batches`, several joined at a time."""
        for node_type, batches in groupby(self.batches(), lambda batch: batch[0]):
            start = self.layout.type_range(node_type)[0]
            for names in coalesced(names for _, _, names in batches):
                yield node_type, start, names
                start += len(names)

    def find(self, names: pa.Array, types: int | np.ndarray = ANY_TYPE) -> np.ndarray:
        """Each id's node, or `UNKNOWN`. `types` is one type for all ids, or one for each.

        An id of `ANY_TYPE` that several types have is `AMBIGUOUS`.
        """
        nodes = np.full(len(names), UNKNOWN)
        if isinstance(types, np.ndarray):
            for node_type in np.unique(types).tolist():
                nodes[types == node_type] = self.find(names.filter(types == node_type), node_type)
            return nodes
        rows, found = self.matches(names, range(self.layout.types) if types < 0 else [types])
        nodes[rows] = found
        nodes[rows[nodes[rows] != found]] = AMBIGUOUS
        return nodes

    def matches(self, names: pa.Array, types: Iterable[int]) -> Matches:
        """Every node of `types` whose id is among `names`."""
        keys, rows, nodes = self._keys(names), [_NONE], [_NONE]
        order = keys.argsort()
        keys = keys[order]
        with self._opened(len(names)) as file:
            for node_type in types:
                for start, batch, within in self._search(file, node_type, keys):
                    own, places = self._pairs(names, order[within], keys[within], batch)
                    rows.append(own)
                    nodes.append(start + places)
        return np.concatenate(rows), np.concatenate(nodes)

    def readable_matches(self, names: pa.Array, types: Iterable[int]) -> Matches:
        """Every node of `types` whose readable name is among `names`, at that name's first row."""
        rows, nodes = [_NONE], [_NONE]
        # Each search builds a table of `names`, so it takes about as many nodes at once.
        step = 1 + len(names) // _GROUP_ROWS
        with self._opened(len(self._starts)) as file:
            for groups in map(self._groups_of, types):
                for first, stop in blocks(groups.start, groups.stop, step):
                    batch = file.read_row_groups(range(first, stop), ["name"])["name"]
                    found = rows_in(batch, names)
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
        columns = {"node": self.take(nodes), **self.types.columns(self.layout.type_of(nodes))}
        if self.has_readable:
            columns["name"] = self.take(nodes, "name")
        return columns

    def shown(self, nodes: np.ndarray) -> list[str]:
        return shown_names(self.describe(nodes))

    def check_whole(self) -> None:
        if self.check:
            self.check.finish()

    def _search(
        self, file: pq.ParquetFile, node_type: int, keys: np.ndarray
    ) -> Iterator[tuple[int, pa.Array, slice]]:
        """The row groups that may hold sorted `keys`, as (first node, names, span of the keys).

        Keys are spread evenly, so a key tells about which row group has it. Reading that group
        splits the keys into those before it, those within it and those after it.
        """
        # Some row groups, the bounds of their keys, and the span of `keys` to seek in them.
        pending = [(self._groups_of(node_type), 0, 2**63, 0, len(keys))]
        while pending:
            groups, floor, ceiling, start, stop = pending.pop()
            if not groups or start >= stop:
                continue
            share = (int(keys[(start + stop) // 2]) - floor) / (ceiling - floor + 1)
            batch = _read(file, group := self._group_at(groups, share), "node")
            ends = self._keys(pa.concat_arrays([batch[:1], batch[-1:]]))
            lefts, rights = keys.searchsorted(ends), keys.searchsorted(ends, "right")
            yield self._starts[group], batch, slice(lefts[0], rights[1])
            # Two names may share a key, so one at a group's edge is sought on both sides.
            pending += [
                (range(groups.start, group), floor, int(ends[0]), start, min(stop, rights[0])),
                (range(group + 1, groups.stop), int(ends[1]), ceiling, max(start, lefts[1]), stop),
            ]

    def _pairs(
        self, names: pa.Array, rows: np.ndarray, keys: np.ndarray, batch: pa.Array
    ) -> Matches:
        """The `rows` of `names` that are in a row group, and their places there."""
        if len(rows) <= 2 * len(batch):
            places = rows_in(names.take(rows), batch)
            return rows[places >= 0], places[places >= 0]
        # Most rows are of other types, so their sorted `keys` are searched instead.
        hashes = self._keys(batch)
        firsts = keys.searchsorted(hashes)
        counts = keys.searchsorted(hashes, "right") - firsts
        rows, places = rows[ranges(firsts, counts)], np.repeat(np.arange(len(batch)), counts)
        same = pc.equal(names.take(rows), batch.take(places)).to_numpy(False)
        return rows[same], places[same]

    def _keys(self, names: pa.Array) -> np.ndarray:
        """The hashes without their lowest bit, by which the sides are not sorted."""
        keys = np.empty(len(names), np.uint64)
        for start, stop in blocks(0, len(names), CACHED_ROWS):
            keys[start:stop] = hash_names(names[start:stop], self.seed) >> np.uint64(1)
        return keys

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
        """The row group of the node that lies this far through `groups`."""
        first, end = self._starts[groups.start], self._starts[groups.stop]
        node = min(first + int(share * (end - first)), end - 1)
        return int(self._starts.searchsorted(node, "right")) - 1

    @contextmanager
    def _opened(self, groups_wanted: int) -> Iterator[pq.ParquetFile]:
        if len(self._starts) <= max(_FEW_GROUPS, 2 * groups_wanted):
            self.check_whole()
        with self._damage_reported(), pa.OSFile(os.fsencode(self.path)) as stream:
            yield pq.ParquetFile(stream, metadata=self._metadata, pre_buffer=False)

    @contextmanager
    def _damage_reported(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            self.check_whole()
            raise damaged_file(self.path, "is not a whole Parquet file") from error


def _read(file: pq.ParquetFile, group: int, column: str) -> pa.Array:
    chunks = file.read_row_group(group, [column], use_threads=False).column(0)
    return chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()


def coalesced(arrays: Iterable[pa.Array]) -> Iterator[pa.Array]:
    """Adjacent arrays joined, until they are worth a pass of their own."""
    held, rows, size = [], 0, 0
    for array in arrays:
        held.append(array)
        rows, size = rows + len(array), size + array.nbytes
        if rows >= LARGE_ROWS or size >= _LARGE_BYTES:
            yield pa.concat_arrays(held)
            held, rows, size = [], 0, 0
    if held:
        yield pa.concat_arrays(held)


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


def row_groups(arrays: Iterable[pa.Array]) -> Iterator[pa.Array]:
    """The same names, cut at places that do not depend on how they came."""
    rest = pa.array([], pa.string())
    for array in arrays:
        # Only one group is ever copied, and no slice keeps an array alive.
        while (size := _room(rest, array)) < len(array):
            yield pa.concat_arrays([rest, array[:size]])
            rest, array = pa.array([], pa.string()), array[size:]
        rest = pa.concat_arrays([rest, array])
        del array
    if len(rest):
        yield rest


def _room(group: pa.Array, names: pa.Array) -> int:
    """How many of the names a group has room for."""
    rows, size = _GROUP_ROWS - len(group), _GROUP_BYTES - string_buffers(group)[0][-1]
    return min(rows, int(string_buffers(names[:rows])[0].searchsorted(size)))


def shown_names(columns: dict[str, pa.Array]) -> list[str]:
    """Each node's readable name, or else its id, from the columns that describe nodes."""
    ids = columns["node"].to_pylist()
    names = columns["name"].to_pylist() if "name" in columns else ids
    return [name or each for name, each in zip(names, ids, strict=True)]
