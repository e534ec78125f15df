"""Join rows to a graph's nodes by name, when neither need fit in memory."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.graph.lookup import AMBIGUOUS, Lookup, large_batches
from stages.core.graph.names import NodeNames, rows_in
from stages.core.graph.node_types import NodeTypes
from stages.core.runtime.errors import InputError, clip, clip_all
from stages.core.storage.runs import Run, Runs
from stages.core.storage.spill import Scratch, Stored
from stages.core.storage.spilled_text import SpilledText

Joined = tuple[np.ndarray, pa.Array, list[np.ndarray]]


class _Waiting(NamedTuple):
    """Rows whose nodes are still to be looked up, in the order of the question's answers."""

    question: Run
    names: SpilledText
    columns: list[Stored]


class NamedRows:
    """Rows spilled to disk, and given back in the order of the graph's nodes.

    With one type or two sides, a name's key tells its place, so one pass over rows and nodes
    joins them. Named types may be unknown or very unequal, so there the nodes are looked up first.

    `with_text` lets each name be followed by a tab and any text, which comes back with it.
    `skip_ambiguous` counts in `ambiguous` the rows of no type whose name several types have.
    """

    def __init__(
        self,
        source: str,
        scratch: Scratch,
        types: NodeTypes,
        seed: int,
        with_text: bool = False,
        skip_ambiguous: bool = False,
    ) -> None:
        self.source = source
        self.count = self.ambiguous = 0
        self._scratch, self._types, self._seed = scratch, types, seed
        self._with_text, self._skip_ambiguous = with_text, skip_ambiguous
        self._runs, self._lookup = Runs(scratch), Lookup(scratch, seed)
        self._waiting: list[_Waiting] = []

    def add(self, names: pa.Array, node_type: int | None, columns: Sequence[np.ndarray]) -> None:
        """With None for a type, each name is looked for among all named types."""
        if not len(names):
            return
        self.count += len(names)
        if self._types.named:
            question, order = self._lookup.ask(self._bare(names), node_type)
            stored = [self._scratch.put(column[order]) for column in columns]
            texts = SpilledText.put(self._scratch, names.take(order))
            self._waiting.append(_Waiting(question, texts, stored))
        else:
            assert node_type is not None or self._types.shared_names
            keys = self._types.keys(self._bare(names), node_type or 0, self._seed)
            self._spill(keys, names, [*columns, keys])

    def join(
        self, nodes: NodeNames, budget: int, remedy: str | None = "keep one row"
    ) -> Iterator[Joined]:
        """The rows that name a node, as (nodes, names, columns), in the order of the nodes.

        `remedy` is for a node that comes twice. With None it may, and its rows are adjacent.
        """
        joined = self._by_lookup if self._types.named else self._by_merging
        for found, names, columns in joined(nodes, budget):
            if remedy and (repeated := np.flatnonzero(found[1:] == found[:-1])).size:
                raise InputError(f"{self.source} lists {clip(names[repeated[0]])} twice: {remedy}")
            yield found, names, columns

    def _bare(self, names: pa.Array) -> pa.Array:
        if not self._with_text:
            return names
        return pc.list_element(pc.split_pattern(names, "\t", max_splits=1), 0)

    def _spill(self, keys: np.ndarray, names: pa.Array, columns: list[np.ndarray]) -> None:
        order = keys.argsort()
        ordered = [column[order] for column in columns]
        self._runs.add(self._runs.write(keys[order], ordered, names.take(order)))

    def _by_merging(self, nodes: NodeNames, budget: int) -> Iterator[Joined]:
        batches = large_batches(nodes)
        node_type, start, batch = next(batches)
        for group in self._runs.groups(budget):
            names, columns = group.names(), group.columns()
            keys, bare = columns.pop(), self._bare(names)
            by_key = keys.argsort()
            keys = keys[by_key]
            while True:
                low, high = nodes.key_range(batch, node_type)
                within = by_key[keys.searchsorted(low) : keys.searchsorted(high, "right")]
                rows = rows_in(bare.take(within), batch) if len(within) else within
                order = rows.argsort()[np.count_nonzero(rows < 0) :]
                rows, chosen = rows[order], within[order]
                if len(rows):
                    yield start + rows, names.take(chosen), [each[chosen] for each in columns]
                if high > keys[-1]:
                    break
                if not (following := next(batches, None)):
                    return
                node_type, start, batch = following

    def _by_lookup(self, nodes: NodeNames, budget: int) -> Iterator[Joined]:
        self._lookup.resolve(nodes, budget)
        stride = np.uint64((2**64 - 1) // nodes.layout.nodes)
        while self._waiting:
            waiting = self._waiting.pop()
            found, names = self._lookup.answers(waiting.question), waiting.names.get(self._scratch)
            if (ambiguous := found == AMBIGUOUS).any() and not self._skip_ambiguous:
                raise self._ambiguity(self._bare(names.filter(ambiguous)[:1]), nodes)
            self.ambiguous += int(ambiguous.sum())
            if (known := found >= 0).any():
                columns = [self._scratch.get(stored)[known] for stored in waiting.columns]
                keys = found[known].astype(np.uint64) * stride
                self._spill(keys, names.filter(known), [*columns, found[known]])
        for group in self._runs.groups(budget):
            *columns, found = group.columns()
            order = found.argsort()
            ordered = [column[order] for column in columns]
            yield found[order].astype(np.int64), group.names().take(order), ordered

    def _ambiguity(self, name: pa.Array, nodes: NodeNames) -> InputError:
        types = [each for at, each in enumerate(nodes.types.names) if nodes.find(name, at)[0] >= 0]
        return InputError(
            f"{self.source} does not give the type of {clip(name[0])}, which is a node of each of "
            f"{clip_all(types)}: give it as a table with the columns `node` and `type`"
        )
