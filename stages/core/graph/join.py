"""Join rows to a graph's nodes by name, when neither need fit in memory."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.graph.names import AMBIGUOUS, LARGE_ROWS, NodeNames
from stages.core.graph.node_types import ANY_TYPE
from stages.core.runtime.errors import InputError, clip, clip_all
from stages.core.storage.hashing import hash_names
from stages.core.storage.runs import Runs
from stages.core.storage.spill import Scratch

# Nodes, the names of their rows, and the rows' other columns.
Joined = tuple[np.ndarray, pa.Array, list[np.ndarray]]


class NamedRows:
    """Rows spilled to disk, and given back in the order of the graph's nodes.

    Each type's rows are sorted by the hash of their names, as its nodes are. So a group of the
    sort finds its nodes in a few adjacent row groups of the names.

    `with_text` lets each name be followed by a tab and any text, which comes back with it.
    `skip_ambiguous` counts in `ambiguous` the rows of no type whose name several types have.
    """

    def __init__(
        self,
        source: str,
        scratch: Scratch,
        seed: int,
        with_text: bool = False,
        skip_ambiguous: bool = False,
    ) -> None:
        self.source = source
        self.count = self.ambiguous = 0
        self._scratch, self._seed = scratch, seed
        self._with_text, self._skip_ambiguous = with_text, skip_ambiguous
        self._runs: dict[int, Runs] = defaultdict(lambda: Runs(scratch))

    def add(self, names: pa.Array, node_type: int, columns: Sequence[np.ndarray]) -> None:
        """`node_type` may be `ANY_TYPE`."""
        if len(names):
            self.count += len(names)
            keys = hash_names(self._bare(names), self._seed)
            _spill(self._runs[node_type], keys, names, columns)

    def join(
        self, nodes: NodeNames, budget: int, remedy: str | None = "keep one row"
    ) -> Iterator[Joined]:
        """The rows that name a node, in the order of the nodes.

        `remedy` is for a node that comes twice. With None it may, and its rows are adjacent.
        """
        nodes.check_whole()
        groups = self._found(nodes, budget)
        if ANY_TYPE in self._runs and (nodes.layout.types > 1 or len(self._runs) > 1):
            groups = self._sorted_by_node(groups, nodes.layout.nodes, budget)
        for found, names, columns in groups:
            order = found.argsort()[np.count_nonzero(found < 0) :]
            found = found[order]
            if remedy and (repeated := order[1:][found[1:] == found[:-1]]).size:
                raise InputError(f"{self.source} lists {clip(names[repeated[0]])} twice: {remedy}")
            # Parts are small beside their group, and never divide a node's rows.
            starts = np.unique(found.searchsorted(found[::LARGE_ROWS]))
            for start, stop in pairwise([*starts, len(found)]):
                rows = order[start:stop]
                yield found[start:stop], names.take(rows), [column[rows] for column in columns]

    def _found(self, nodes: NodeNames, budget: int) -> Iterator[Joined]:
        """Each group of rows, with a number below 0 for a row that has no node."""
        for node_type, runs in sorted(self._runs.items()):
            for group in runs.groups(budget):
                bare = self._bare(names := group.names())
                found = nodes.find(bare, node_type)
                if (ambiguous := found == AMBIGUOUS).any() and not self._skip_ambiguous:
                    raise self._ambiguity(bare.filter(ambiguous)[:1], nodes)
                self.ambiguous += int(ambiguous.sum())
                yield found, names, group.columns()

    def _sorted_by_node(
        self, groups: Iterator[Joined], count: int, budget: int
    ) -> Iterator[Joined]:
        """Rows of any type come with their types mixed, so they need a second sort."""
        runs, stride = Runs(self._scratch), np.uint64((2**64 - 1) // count)
        for found, names, columns in groups:
            if (known := found >= 0).any():
                kept = [column[known] for column in (*columns, found)]
                _spill(runs, kept[-1].astype(np.uint64) * stride, names.filter(known), kept)
        for group in runs.groups(budget):
            *columns, found = group.columns()
            yield found, group.names(), columns

    def _bare(self, names: pa.Array) -> pa.Array:
        if not self._with_text:
            return names
        return pc.list_element(pc.split_pattern(names, "\t", max_splits=1), 0)

    def _ambiguity(self, name: pa.Array, nodes: NodeNames) -> InputError:
        _, meant = nodes.matches(name, range(nodes.layout.types))
        types = nodes.types.spelt(nodes.layout.type_of(meant)).to_pylist()
        return InputError(
            f"{self.source} does not give the type of {clip(name[0])}, which is a node of each of "
            f"{clip_all(types)}: give it the columns `node` and `{nodes.types.column}`"
        )


def _spill(runs: Runs, keys: np.ndarray, names: pa.Array, columns: Sequence[np.ndarray]) -> None:
    order = keys.argsort()
    runs.add(runs.write(keys[order], [column[order] for column in columns], names.take(order)))
