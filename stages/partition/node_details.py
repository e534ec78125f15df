"""Join `--nodes` to the numbered nodes, and write their names again with what it tells."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.graph.join import NamedRows
from stages.core.graph.layout import MAX_TYPES
from stages.core.graph.names import NodeNames, coalesced
from stages.core.graph.node_tables import NodeTables
from stages.core.graph.node_types import ANY_TYPE, NodeTypes
from stages.core.runtime.errors import InputError, clip, clip_all
from stages.core.runtime.job import Progress, Summary
from stages.core.storage.spill import Scratch, Stored
from stages.core.storage.spilled_text import SpilledText
from stages.core.tables.block import Block
from stages.core.tables.output import join_fields
from stages.partition.node_file import read_nodes
from stages.partition.numbering import names_writer
from stages.partition.sources import NodeSource

LACKING = -1


class _Piece(NamedTuple):
    """Some nodes of one type, in their order, and the row of each."""

    nodes: Stored
    rows: SpilledText


class NodeDetails:
    """`types` are those by which the nodes are first numbered: none, or those of `--edges`.

    A row is kept as one text: the node, its type and its readable name, between tabs.
    """

    def __init__(
        self,
        sources: list[NodeSource],
        tables: NodeTables,
        scratch: Scratch,
        seed: int,
        progress: Progress,
    ) -> None:
        self.source = ", ".join(str(source.given) for source in sources)
        self._types, self._scratch, self._progress = tables.types, scratch, progress
        self._rows = NamedRows(self.source, scratch, seed, with_text=True)
        self._listed_types: set[str] = set()
        self._has_names = False
        self._pieces: dict[str, list[_Piece]] = defaultdict(list)
        self._read = self._matched = self._named = 0
        for source in sources:
            for block in read_nodes(source, tables):
                self._add(block)
                progress.advance("reading nodes", self._read, None, "nodes")

    def _add(self, block: Block) -> None:
        values = block.columns
        blank = pa.repeat("", len(block))
        types = values.get("type", blank)
        if self._types.named and "type" in values:
            numbers = self._types.numbers(types)
            types = pc.if_else(numbers < 0, types, self._types.spelt(numbers.clip(0)))
        rows = join_fields([values["node"], types, values.get("name", blank)], "\t")
        self._has_names |= "name" in values
        self._read += len(block)
        names = types.unique().to_pylist()
        self._listed_types.update(filter(None, names))
        if len(self._listed_types) > MAX_TYPES:
            raise InputError(
                f"{block.source} has more than {MAX_TYPES} types, the limit: choose the right "
                "column with --node-columns, or merge some"
            )
        # Repeats of one row would crowd the sort.
        if not self._types.named or "type" not in values:
            self._rows.add(rows.unique(), ANY_TYPE, [])
            return
        for name in set(names).intersection(self._types.names):
            own = rows.filter(pc.equal(types, name))
            self._rows.add(own.unique(), self._types.names.index(name), [])

    def join(self, draft: NodeNames, budget: int) -> None:
        """Sort the nodes of `draft` by type. One that has none is left out."""
        matched_types: set[str] = set()
        for node_type, start, names, rows in self._beside(draft, budget):
            self._matched += len(rows) - rows.null_count
            _, types, readable = _fields(rows)
            self._named += pc.not_equal(readable, "").true_count
            if self._types.named:
                types = pa.repeat(self._types.names[node_type], len(names))
                if rows.null_count < len(rows):
                    matched_types.add(self._types.names[node_type])
            rows, encoded = join_fields([names, types, readable], "\t"), types.dictionary_encode()
            numbers = encoded.indices.fill_null(-1).to_numpy()
            for number, name in enumerate(encoded.dictionary.to_pylist()):
                own = np.flatnonzero(numbers == number)
                nodes = self._scratch.put((start + own).astype(np.int32))
                self._pieces[name].append(
                    _Piece(nodes, SpilledText.put(self._scratch, rows.take(own)))
                )
        if self._types.named:
            self._check_matched(matched_types)

    @property
    def types(self) -> NodeTypes:
        return NodeTypes(tuple(sorted(self._pieces)), "type", shared_names=not self._types.named)

    @property
    def sizes(self) -> tuple[int, ...]:
        pieces = (self._pieces[name] for name in self.types.names)
        return tuple(sum(piece.nodes.rows for piece in each) for each in pieces)

    @property
    def summary(self) -> Summary:
        return {"readable_names": self._named, "unused_node_rows": self._read - self._matched}

    def new_numbers(self, count: int) -> np.ndarray:
        """For each of the draft's nodes, its number type by type, or `LACKING`."""
        numbers, start = np.full(count, LACKING, np.int32), 0
        for name in self.types.names:
            for piece in self._pieces[name]:
                stop = start + piece.nodes.rows
                numbers[self._scratch.get(piece.nodes)] = np.arange(start, stop)
                start = stop
        return numbers

    def write(self, path: Path) -> None:
        with names_writer(path, ["node", "type", "name"][: 2 + self._has_names]) as write:
            for name in self.types.names:
                for rows in coalesced(each.rows.get(self._scratch) for each in self._pieces[name]):
                    nodes, types, readable = _fields(rows)
                    write([nodes, types, pc.if_else(pc.equal(readable, ""), None, readable)], rows)

    def _beside(
        self, draft: NodeNames, budget: int
    ) -> Iterator[tuple[int, int, pa.Array, pa.Array]]:
        """All nodes as (type, first node, names, rows), with a null for one that has no row."""
        joined = (self._distinct(*each[:2]) for each in self._rows.join(draft, budget, None))
        no_more = np.zeros(0, int), pa.array([], pa.string())
        nodes, rows = next(joined, no_more)
        for node_type, start, names in draft.large_batches():
            while len(names):
                inside = int(nodes.searchsorted(start + len(names)))
                count = int(nodes[-1]) + 1 - start if 0 < inside == len(nodes) else len(names)
                places = np.full(count, -1)
                places[nodes[:inside] - start] = np.arange(inside)
                yield node_type, start, names[:count], rows.take(pa.array(places, mask=places < 0))
                start, names = start + count, names[count:]
                nodes, rows = nodes[inside:], rows[inside:]
                if not len(nodes):
                    nodes, rows = next(joined, no_more)

    def _distinct(self, nodes: np.ndarray, rows: pa.Array) -> tuple[np.ndarray, pa.Array]:
        """A node may be listed again, but only in the same words."""
        again = np.flatnonzero(nodes[1:] == nodes[:-1])
        if (at := pc.index(pc.not_equal(rows.take(again), rows.take(again + 1)), True).as_py()) < 0:
            return np.delete(nodes, again), rows.take(np.delete(np.arange(len(nodes)), again))
        first, second = sorted(row.split("\t") for row in rows.slice(again[at], 2).to_pylist())
        if first[1] != second[1] and not self._types.named:
            raise InputError(
                f"{self.source} gives the node {clip(first[0])} two types, {clip(first[1])} and "
                f"{clip(second[1])}: keep one or, if they are two nodes, give the edges as --edges "
                "HEAD:RELATION:TAIL=FILE, where each type has its own ids"
            )
        raise InputError(
            f"{self.source} gives the node {clip(first[0])} two names, {clip(first[2])} and "
            f"{clip(second[2])}: keep one row"
        )

    def _check_matched(self, matched_types: set[str]) -> None:
        unmatched = sorted(self._listed_types - matched_types)
        if not self._has_names:
            self._progress.warn(
                f"{self.source} has no effect, since the edges have their types and it has no "
                "readable names: give --node-columns name=NAME"
            )
        elif not matched_types or set(unmatched) & set(self._types.names):
            of_types = f" of the type {clip_all(unmatched)}" if unmatched else ""
            raise InputError(
                f"{self.source}: no node{of_types} is in the edges: spell ids and types as they do "
                f"({clip_all(self._types.names)}), or choose the columns with --node-columns"
            )


def _fields(rows: pa.Array) -> list[pa.Array]:
    split = pc.split_pattern(rows, "\t")
    return [pc.list_element(split, index) for index in range(3)]
