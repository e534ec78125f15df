"""The training edges of a GRAPH, with those of any new nodes, as matrices and as counts."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from stages.core.graph.adjacency import BLOCK_ROWS, Adjacency, Entries
from stages.core.graph.graph import Graph
from stages.core.runtime.arrays import between
from stages.core.runtime.job import Job
from stages.families.common.propagation.matrix import Matrix, matrix_of
from stages.families.common.propagation.workspace import Workspace

_NONE = np.zeros(0, np.int32)


class Links:
    """`new_types` are the types of further nodes, and `added` the entries of further edges."""

    def __init__(
        self, graph: Graph, job: Job, new_types: np.ndarray = _NONE, added: Entries | None = None
    ) -> None:
        self.graph, self._stored = graph, Adjacency.of(graph, "train", job)
        self._new_types, self._mean_weight = new_types, graph.artifact.meta.get("mean_weight", 1.0)
        self._added = _take(added, added.nodes.argsort(kind="stable")) if added else None
        self.edges = (self._stored.size + (len(added.nodes) if added else 0)) // 2

    def matrix(self, way: str, space: Workspace) -> Matrix:
        """`way` is one of a `Design`'s."""
        most = self.edges if way in ("out", "in") else 2 * self.edges
        return matrix_of(partial(self._entries_of_way, way), most, self._mean_weight, space)

    def types(self, block: slice, names: list[str]) -> np.ndarray:
        """A 1 for each node's type among `names`."""
        nodes, first = np.arange(block.start, block.stop), self.graph.layout.nodes
        types = self.graph.layout.type_of(nodes)
        types[nodes >= first] = self._new_types[nodes[nodes >= first] - first]
        own = np.array([[each == name for name in names] for each in self.graph.types.names], "f")
        return own[types]

    def relation_counts(self, block: slice, relations: list[tuple[str, bool]]) -> np.ndarray:
        counts = np.zeros((block.stop - block.start, len(relations) + 1), np.float32)
        if relations:
            # The last column takes all other relations.
            columns = np.full(self.graph.relation_rows, -1)
            for column, (name, at_tails) in enumerate(relations):
                if (row := self.graph.relation_names.index(name).as_py()) >= 0:
                    columns[row + at_tails * self.graph.reverse_offset] = column
            for each in self._entries(np.arange(block.start, block.stop), BLOCK_ROWS):
                np.add.at(counts, (each.nodes - block.start, columns[each.relations]), 1)
        return counts[:, :-1]

    def _entries_of_way(self, way: str, nodes: np.ndarray, size: int) -> Iterator[Entries]:
        for each in self._entries(nodes, size):
            if way in ("out", "in"):
                each = _take(each, (each.relations < self.graph.relation_count) == (way == "out"))
            if len(each.nodes):
                yield each

    def _entries(self, nodes: np.ndarray, size: int) -> Iterator[Entries]:
        """Those of a range of nodes."""
        if not (added := self._added):
            yield from self._stored.entries(nodes, size)
            return
        done = int(nodes[0])
        for each in self._stored.entries(nodes, size):
            more = _take(added, between(added.nodes, done, done := int(each.nodes[-1]) + 1))
            if each.weights is None:
                each = each._replace(weights=np.ones(len(each.nodes), np.float32))
            columns: Any = zip(each[:4], more[:4], strict=True)
            both = Entries(*map(np.concatenate, columns))
            yield _take(both, both.nodes.argsort(kind="stable"))
        yield _take(added, between(added.nodes, done, int(nodes[-1]) + 1))


def _take(entries: Entries, rows: np.ndarray | slice) -> Entries:
    nodes, neighbours, relations = (each[rows] for each in entries[:3])
    weights = None if entries.weights is None else entries.weights[rows]
    return Entries(nodes, neighbours, relations, weights)
