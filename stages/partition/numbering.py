"""Give each distinct name a number, with only a slice of the names in memory at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import xxhash

from stages.core.graph.layout import MAX_NODES
from stages.core.graph.names import row_group_size
from stages.core.graph.node_types import NodeTypes
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Progress
from stages.core.runtime.threads import Team
from stages.core.storage.hashing import hash_names
from stages.core.storage.runs import CELLS, Group, Run, Runs
from stages.core.storage.spill import Scratch, Stored
from stages.partition.holdout import side_keys

_INTEGER = r"^(?:0|-?[1-9][0-9]{0,17})$"


class Mentions(NamedTuple):
    """The distinct names of one column or block, spilled until they have numbers."""

    type: int
    run: Run
    positions: Stored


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


def _order_and_rank(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = keys.argsort()
    rank = np.empty(len(order), np.int32)
    rank[order] = np.arange(len(order), dtype=np.int32)
    return order, rank


class Numbering:
    """Each of `types` is a name space, with a sort of its own, so that sizes may differ widely."""

    def __init__(
        self, scratch: Scratch, types: NodeTypes, seed: int, may_look_up: bool = False
    ) -> None:
        """With `may_look_up`, names can also be spilled that make no node."""
        self.types, self._may_look_up = types, may_look_up
        # For each type, whether all of its names were given as integers.
        self.integers = [True] * len(types.names)
        self._scratch, self._seed = scratch, seed
        self._runs = [Runs(scratch) for _ in types.names]
        self._new_numbers: np.ndarray | None = None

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
        """Write names down, on any thread. Also returns each one's hash."""
        encoded = names.dictionary_encode()
        keys = hashes = hash_names(encoded.dictionary, self._seed)
        if self.types.are_sides:
            # The stored digest of a bipartite graph's names is of these keys.
            keys = side_keys(hashes, node_type)
        order, rank = _order_and_rank(keys)
        indices, ordered, runs = encoded.indices.to_numpy(), keys[order], self._runs[node_type]
        marks = [np.full(len(ordered), makes_nodes)] if self._may_look_up else []
        run = runs.write(ordered, [ordered, *marks], encoded.dictionary.take(order), answered=True)
        return Mentions(node_type, run, self._scratch.put(rank[indices])), hashes[indices]

    def add(self, mentions: Mentions) -> None:
        self._runs[mentions.type].add(mentions.run)

    def include(self, names: pa.Array, node_type: int) -> None:
        """Make these nodes, even if no edge touches them."""
        self.add(self.spill(names, node_type)[0])
        if self.integers[node_type]:
            self.integers[node_type] = not pc.match_substring_regex(names, _INTEGER).false_count

    def numbers(self, mentions: Mentions) -> np.ndarray:
        """The node of each spilled name, once `assign` has run, or -1 if it makes none."""
        assert mentions.run.answers
        nodes = self._scratch.get(mentions.run.answers)
        if self._new_numbers is not None:
            nodes = np.where(nodes < 0, nodes, self._new_numbers[nodes])
        return nodes[self._scratch.get(mentions.positions)]

    def renumber(self, new_numbers: np.ndarray | None) -> None:
        self._new_numbers = new_numbers

    def assign(
        self, path: Path, team: Team, budget: int, progress: Progress
    ) -> tuple[tuple[int, ...], str]:
        """Number nodes by key and write their names. Returns each type's count, and a digest."""
        sizes, column = [0] * len(self._runs), self.types.column
        digest = xxhash.xxh3_128()
        with names_writer(path, ["node", column] if column else ["node"]) as write:
            for node_type, runs in enumerate(self._runs):
                groups = runs.groups(budget, mapper=team.map)
                for group, names, keys, ranks in team.map(self._distinct, groups):
                    if sum(sizes) + len(names) > MAX_NODES:
                        raise InputError(f"the graph has more than {MAX_NODES} nodes, the limit")
                    group.answer(np.where(ranks < 0, ranks, ranks + np.int32(sum(sizes))))
                    if not len(names):
                        continue
                    sizes[node_type] += len(names)
                    digest.update(keys.data)
                    write([names, pa.repeat(self.types.names[node_type], len(names))], names)
                    done = node_type * CELLS + group.cells.stop
                    progress.advance("numbering nodes", done, len(sizes) * CELLS, "cells")
        return tuple(sizes), digest.hexdigest()

    def _distinct(self, group: Group) -> tuple[Group, pa.Array, np.ndarray, np.ndarray]:
        """The distinct names and keys of a group, in order, and each mention's rank among them."""
        encoded = group.names().dictionary_encode()
        indices = encoded.indices.to_numpy()
        keys = np.empty(len(encoded.dictionary), np.uint64)
        keys[indices] = group.column(0)
        order, rank = _order_and_rank(keys)
        if self._may_look_up:
            is_node = np.bincount(indices, group.column(1))[order] > 0
            rank = np.where(is_node, is_node.cumsum(dtype=np.int32) - 1, np.int32(-1))[rank]
            order = order[is_node]
        return group, encoded.dictionary.take(order), keys[order], rank[indices]
