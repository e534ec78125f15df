"""Give each distinct name a number, with only a slice of the names in memory at a time."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from stages.core.graph.layout import MAX_NODES
from stages.core.graph.names import row_group_size
from stages.core.graph.node_types import NodeTypes
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Progress
from stages.core.runtime.threads import Team
from stages.core.storage.runs import CELLS, Group, Run, Runs
from stages.core.storage.spill import Scratch, Stored


class Mentions(NamedTuple):
    """The distinct names of one column or block, spilled until they have numbers."""

    run: Run
    positions: Stored


def _order_and_rank(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = keys.argsort()
    rank = np.empty(len(order), np.int32)
    rank[order] = np.arange(len(order), dtype=np.int32)
    return order, rank


class Numbering:
    def __init__(self, scratch: Scratch, types: NodeTypes, seed: int) -> None:
        self._scratch = scratch
        self._runs = Runs(scratch)
        self._types, self._seed = types, seed

    def spill(self, names: pa.Array, side: int) -> tuple[Mentions, np.ndarray]:
        """Write names down, on any thread. Also returns each one's key."""
        encoded = names.dictionary_encode()
        keys = self._types.keys(encoded.dictionary, side, self._seed)
        order, rank = _order_and_rank(keys)
        indices, ordered = encoded.indices.to_numpy(), keys[order]
        run = self._runs.write(ordered, [ordered], encoded.dictionary.take(order), answered=True)
        return Mentions(run, self._scratch.put(rank[indices])), keys[indices]

    def add(self, mentions: Mentions) -> None:
        self._runs.add(mentions.run)

    def include(self, names: pa.Array, side: int) -> None:
        """Make these nodes, even if no edge touches them."""
        self.add(self.spill(names, side)[0])

    def numbers(self, mentions: Mentions) -> np.ndarray:
        """The node of each spilled name, once `assign` has run."""
        assert mentions.run.answers
        return self._scratch.get(mentions.run.answers)[self._scratch.get(mentions.positions)]

    def assign(
        self, path: Path, team: Team, budget: int, progress: Progress
    ) -> tuple[tuple[int, ...], str]:
        """Number nodes by key and write their names. Returns each side's count, and a digest."""
        sides = [0] * len(self._types.names)
        fields = ["node", "side"][: len(sides)]
        schema = pa.schema([(name, pa.string()) for name in fields])
        digest = xxhash.xxh3_128()
        with (
            path.open("wb") as file,
            pq.ParquetWriter(file, schema, use_dictionary=["side"], write_statistics=False) as out,
        ):
            for side in range(len(sides)):
                span = side * CELLS // len(sides), (side + 1) * CELLS // len(sides)
                groups = self._runs.groups(budget, *span, mapper=team.map)
                for group, names, keys, ranks in team.map(self._distinct, groups):
                    if sum(sides) + len(names) > MAX_NODES:
                        raise InputError(f"the graph has more than {MAX_NODES} nodes, the limit")
                    group.answer(ranks + np.int32(sum(sides)))
                    sides[side] += len(names)
                    digest.update(keys.data)
                    columns = [names, pa.repeat(self._types.names[side], len(names))][: len(sides)]
                    out.write_table(pa.table(columns, schema=schema), row_group_size(names))
                    progress.advance("numbering nodes", group.cells.stop, CELLS, "cells")
        return tuple(sides), digest.hexdigest()

    @staticmethod
    def _distinct(group: Group) -> tuple[Group, pa.Array, np.ndarray, np.ndarray]:
        """The distinct names and keys of a group, in order, and each mention's rank among them."""
        encoded = group.names().dictionary_encode()
        indices = encoded.indices.to_numpy()
        keys = np.empty(len(encoded.dictionary), np.uint64)
        keys[indices] = group.column(0)
        order, rank = _order_and_rank(keys)
        return group, encoded.dictionary.take(order), keys[order], rank[indices]
