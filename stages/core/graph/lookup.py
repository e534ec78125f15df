"""Find the nodes of many names, with or without their types, when neither need fit in memory."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np
import pyarrow as pa

from stages.core.graph.layout import MAX_TYPES
from stages.core.graph.names import NodeNames, rows_in
from stages.core.storage.hashing import hash_names
from stages.core.storage.runs import Group, Run, Runs
from stages.core.storage.spill import Scratch

UNKNOWN, AMBIGUOUS = -1, -2
_ANY_TYPE = -1
_LARGE_ROWS, _LARGE_BYTES = 1 << 16, 2 << 20


def coalesced(arrays: Iterable[pa.Array]) -> Iterator[pa.Array]:
    """Neighbours joined, until they are worth a pass of their own."""
    held, rows, size = [], 0, 0
    for array in arrays:
        held.append(array)
        rows, size = rows + len(array), size + array.nbytes
        if rows >= _LARGE_ROWS or size >= _LARGE_BYTES:
            yield pa.concat_arrays(held)
            held, rows, size = [], 0, 0
    if held:
        yield pa.concat_arrays(held)


def large_batches(nodes: NodeNames) -> Iterator[tuple[int, int, pa.Array]]:
    """Like `nodes.batches`, several at a time."""
    start = 0
    for node_type, batches in groupby(nodes.batches(), lambda batch: batch[0]):
        for names in coalesced(names for _, _, names in batches):
            yield node_type, start, names
            start += len(names)


class Lookup:
    """The names that are asked for and the graph's own are sorted together, by their hash alone.

    So the groups of the sort are even, however unequal the types are.
    """

    def __init__(self, scratch: Scratch, seed: int) -> None:
        self._runs, self._seed = Runs(scratch), seed

    def ask(self, names: pa.Array, node_type: int | None) -> tuple[Run, np.ndarray]:
        """The question, and the order of `names` in which it will be answered."""
        node_type = _ANY_TYPE if node_type is None else node_type
        return self._add(names, node_type, np.full(len(names), UNKNOWN, np.int32))

    def resolve(self, nodes: NodeNames, budget: int) -> None:
        for node_type, start, names in large_batches(nodes):
            self._add(names, node_type, np.arange(start, start + len(names), dtype=np.int32))
        for group in self._runs.groups(budget):
            group.answer(_nodes_of(group))

    def answers(self, question: Run) -> np.ndarray:
        """Each name's node, or `UNKNOWN`, or `AMBIGUOUS` if several types have it."""
        assert question.answers
        return self._runs.scratch.get(question.answers)

    def _add(self, names: pa.Array, node_type: int, nodes: np.ndarray) -> tuple[Run, np.ndarray]:
        keys = hash_names(names, self._seed)
        order = keys.argsort()
        columns = [np.full(len(names), node_type, np.int16), nodes[order]]
        run = self._runs.write(keys[order], columns, names.take(order), answered=True)
        self._runs.add(run)
        return run, order


def _nodes_of(group: Group) -> np.ndarray:
    types, nodes = group.columns()
    names = group.names().dictionary_encode().indices.to_numpy().astype(np.int64)
    is_node = nodes >= 0
    by_name = np.full(len(names), UNKNOWN, np.int32)
    by_name[names[is_node]] = nodes[is_node]
    by_name[np.bincount(names[is_node], minlength=len(names)) > 1] = AMBIGUOUS
    found = by_name[names]
    if (typed := ~is_node & (types != _ANY_TYPE)).any():
        pairs = names * MAX_TYPES + types
        rows = rows_in(pa.array(pairs[typed]), pa.array(pairs[is_node]))
        found[typed] = np.append(nodes[is_node], UNKNOWN)[rows]
    return found
