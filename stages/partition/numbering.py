"""Give each distinct name a number, with only a slice of the names in memory at a time.

A block's names are spilled by their hashes. For as long as a table of all names fits in memory,
that spares the spilling of any name a second time.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import xxhash

from stages.core.graph.layout import MAX_NODES
from stages.core.graph.names import row_group_size, row_groups
from stages.core.graph.node_types import NodeTypes
from stages.core.runtime.arrays import run_starts
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Progress
from stages.core.runtime.threads import Team
from stages.core.storage.hashing import hash_names
from stages.core.storage.runs import CELLS, Group, Run, Runs, cell_order
from stages.core.storage.spill import Scratch, Stored
from stages.partition.holdout import side_keys

if TYPE_CHECKING:
    from stages.partition.name_table import NameTable

_INTEGER = r"^(?:0|-?[1-9][0-9]{0,17})$"
# Fewer names, or less memory, would not repay the loading of the table's kernels.
_TABLE_FROM, _LEAST_TABLE_MEMORY = 6_000_000, 128 << 20


class Mentions(NamedTuple):
    """The names of one column or block, as positions in a run of their own or in a table."""

    type: int
    among: "Run | _Held"
    positions: Stored


@dataclass
class _Held:
    """A table, its names as they were spilled by their first place, and at last their nodes."""

    table: "NameTable"
    spilled: dict[int, Mentions] = field(default_factory=dict)
    nodes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))


@contextmanager
def names_writer(
    path: Path, titles: list[str]
) -> Iterator[Callable[[list[pa.Array], pa.Array], None]]:
    """Yields a function that writes the first columns as `titles`, in groups sized by `texts`.

    The file is not compressed, since that would triple the time to look up one name.
    """
    schema = pa.schema([(title, pa.string()) for title in titles])
    options = {"use_dictionary": titles[1:2], "write_statistics": False, "compression": "none"}
    with path.open("wb") as file, pq.ParquetWriter(file, schema, **options) as out:
        yield lambda columns, texts: out.write_table(
            pa.table(columns[: len(titles)], schema=schema), row_group_size(texts)
        )


def _ranks(order: np.ndarray) -> np.ndarray:
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order), dtype=np.int32)
    return ranks


class Numbering:
    """Each of `types` is a name space, with a sort of its own, so that sizes may differ widely."""

    def __init__(
        self,
        scratch: Scratch,
        types: NodeTypes,
        seed: int,
        memory: int,
        likely_edges: int,
        may_look_up: bool,
    ) -> None:
        """`memory` is for tables. With `may_look_up`, names can be spilled that make no node."""
        self.types, self._may_look_up = types, may_look_up
        # For each type, whether all of its names were given as integers.
        self.integers = [True] * len(types.names)
        self._scratch, self._seed = scratch, seed
        self._runs = [Runs(scratch) for _ in types.names]
        self._new_numbers: np.ndarray | None = None
        # By type, and by the names' Arrow type.
        self._held: dict[tuple[int, pa.DataType], _Held] = {}
        self._memory, self._mentions, self._likely_mentions = memory, 0, 2 * likely_edges

    def type_number(self, name: str) -> int:
        """For edges that bring their types with them. `sort_types` must follow the last."""
        if name not in self.types.names:
            self.types = replace(self.types, names=(*self.types.names, name))
            self.integers.append(True)
            self._runs.append(Runs(self._scratch))
        return self.types.names.index(name)

    def sort_types(self) -> None:
        """Number the types by their names, as flags would. Their earlier numbers are void."""
        names = self.types.names
        order = sorted(range(len(names)), key=names.__getitem__)
        self.types = replace(self.types, names=tuple(names[at] for at in order))
        self.integers = [self.integers[at] for at in order]
        self._runs = [self._runs[at] for at in order]

    def spill(
        self, names: pa.Array, node_type: int, makes_nodes: bool = True
    ) -> tuple[Mentions, np.ndarray]:
        """Write text or int64 names down, on any thread. Also returns each one's hash."""
        self._mentions += len(names)
        is_due = makes_nodes and max(self._mentions, self._likely_mentions) > _TABLE_FROM
        is_due &= self._memory >= _LEAST_TABLE_MEMORY
        if is_due and (spilled := self._spill_new(names, node_type)):
            return spilled
        encoded = names.dictionary_encode()
        distinct, indices = encoded.dictionary.cast(pa.string()), encoded.indices.to_numpy()
        hashes = hash_names(distinct, self._seed)
        return self._write(distinct, hashes, indices, node_type, makes_nodes), hashes[indices]

    def _spill_new(self, names: pa.Array, node_type: int) -> tuple[Mentions, np.ndarray] | None:
        """Spill only the names that the table lacks. None if it cannot serve these."""
        from stages.partition.name_table import NameTable

        if names.type == pa.int64():
            # Small keys halve the table.
            with suppress(pa.ArrowInvalid):
                names = names.cast(pa.int32())
        kind = names.type
        held = self._held.setdefault((node_type, kind), _Held(NameTable(kind, self._seed)))
        room = self._memory - sum(each.table.nbytes for each in list(self._held.values()))
        if not (found := held.table.add(names, room)):
            return None
        if len(found.new):
            new = self._write(found.new, found.new_hashes, slice(None), node_type, True)
            held.spilled[found.first] = new
            self.add(new)
        if (found.places < 0).any():
            return None
        return Mentions(node_type, held, self._scratch.put(found.places)), found.hashes

    def _write(
        self,
        distinct: pa.Array,
        hashes: np.ndarray,
        indices: np.ndarray | slice,
        node_type: int,
        makes_nodes: bool,
    ) -> Mentions:
        # The stored digest of a bipartite graph's names is of these keys.
        keys = side_keys(hashes, node_type) if self.types.are_sides else hashes
        ordered, runs = keys[order := cell_order(keys)], self._runs[node_type]
        marks = [np.full(len(ordered), makes_nodes)] if self._may_look_up else []
        run = runs.write(ordered, [ordered, *marks], distinct.take(order), answered=True)
        return Mentions(node_type, run, self._scratch.put(_ranks(order)[indices]))

    def add(self, mentions: Mentions) -> None:
        if isinstance(mentions.among, Run):
            self._runs[mentions.type].add(mentions.among)

    def include(self, names: pa.Array, node_type: int) -> None:
        """Make these nodes, even if no edge touches them."""
        self.add(self.spill(names, node_type)[0])
        if self.integers[node_type]:
            self.integers[node_type] = not pc.match_substring_regex(names, _INTEGER).false_count

    def numbers(self, mentions: Mentions) -> np.ndarray:
        """The node of each spilled name, once `assign` has run, or -1 if it makes none."""
        positions = self._scratch.get(mentions.positions)
        if isinstance(mentions.among, _Held):
            return mentions.among.nodes.take(positions)
        assert mentions.among.answers
        nodes = self._scratch.get(mentions.among.answers)
        if self._new_numbers is not None:
            nodes = np.where(nodes < 0, nodes, self._new_numbers[nodes])
        return nodes.take(positions)

    def renumber(self, new_numbers: np.ndarray) -> None:
        self._new_numbers = new_numbers
        self._number_tables()

    def _number_tables(self) -> None:
        for held in self._held.values():
            count = sum(mentions.positions.rows for mentions in held.spilled.values())
            held.nodes = np.empty(count, np.int32)
            for first, mentions in held.spilled.items():
                held.nodes[first : first + mentions.positions.rows] = self.numbers(mentions)

    def assign(
        self, path: Path, team: Team, budget: int, progress: Progress
    ) -> tuple[tuple[int, ...], str]:
        """Number nodes by key and write their names. Returns each type's count, and a digest."""
        sizes, column = [0] * len(self._runs), self.types.column
        digest = xxhash.xxh3_128()
        for held in self._held.values():
            held.table.close()

        def names_of(node_type: int) -> Iterator[pa.Array]:
            groups = self._runs[node_type].groups(budget, mapper=team.map)
            for group, names, keys, ranks in team.map(self._distinct, groups):
                if sum(sizes) + len(names) > MAX_NODES:
                    raise InputError(f"the graph has more than {MAX_NODES} nodes, the limit")
                group.answer(np.where(ranks < 0, ranks, ranks + np.int32(sum(sizes))))
                sizes[node_type] += len(names)
                digest.update(keys.data)
                yield names
                # The next group is sorted before these would be replaced.
                del names, keys, ranks
                done = node_type * CELLS + group.cells.stop
                progress.advance("numbering nodes", done, len(sizes) * CELLS, "cells")

        with names_writer(path, ["node", column] if column else ["node"]) as write:
            for node_type, name in enumerate(self.types.names):
                # The sort's groups depend on the threads' timing, and the file's must not.
                for names in row_groups(names_of(node_type)):
                    write([names, pa.repeat(name, len(names))] if column else [names], names)
        self._number_tables()
        return tuple(sizes), digest.hexdigest()

    def _distinct(self, group: Group) -> tuple[Group, pa.Array, np.ndarray, np.ndarray]:
        """The distinct names and keys of a group, in order, and each mention's rank among them."""
        names, keys = group.names(), group.column(0)
        order = keys.argsort()
        is_new = np.zeros(len(keys), bool)
        is_new[run_starts(keys := keys[order])] = True
        again = np.flatnonzero(~is_new)

        def differ() -> np.ndarray:
            pairs = names.take(order[again]), names.take(order[again - 1])
            return pc.not_equal(*pairs).to_numpy(False)

        if differ().any():
            # Two names share a key, and their mentions may alternate.
            by_both = pa.table({"key": keys, "name": names.take(order)})
            order = order[pc.sort_indices(by_both, [("key", "ascending"), ("name", "ascending")])]
            is_new[again] = differ()
        firsts, ranks = np.flatnonzero(is_new), np.empty(len(keys), np.int32)
        ranks[order] = is_new.cumsum(dtype=np.int32) - 1
        if self._may_look_up:
            is_node = np.bincount(ranks, group.column(1)) > 0
            ranks = np.where(is_node, is_node.cumsum(dtype=np.int32) - 1, np.int32(-1))[ranks]
            firsts = firsts[is_node]
        return group, names.take(order[firsts]), keys[firsts], ranks
