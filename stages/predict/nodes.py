"""The nodes that a question can be about: the model's own, and the new ones of `--with-edges`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.graph.names import Matches
from stages.core.graph.origin import own_graph
from stages.core.graph.resolver import Resolver
from stages.core.runtime.arrays import find
from stages.core.runtime.job import Job
from stages.families.common.new_nodes.edges import read_edges
from stages.families.common.new_nodes.embedder import Embedder, NewNodes
from stages.predict.options import PredictOptions
from stages.predict.questions import side_file_flags


@dataclass(frozen=True)
class Nodes(Resolver):
    """A new node is numbered after the model's, unless it replaces one of those.

    Last comes the `stranger`, a user with no edge who stands for every unknown id.
    """

    model: Model
    new: NewNodes | None = None

    @cached_property
    def new_numbers(self) -> np.ndarray:
        if not self.new:
            return np.zeros(0, np.int64)
        appended = self.model.layout.nodes + np.arange(len(self.new.types))
        return np.where(self.new.replaces >= 0, self.new.replaces, appended)

    @property
    def stranger(self) -> int:
        return self.model.layout.nodes + len(self.new_numbers)

    @property
    def user_type(self) -> int:
        """The type of the heads, in a model that has a chart."""
        return int(self.model.signatures.pairs[0, 0])

    @property
    def new_edges(self) -> np.ndarray:
        """Rows of (head, relation, tail)."""
        if not self.new:
            return np.zeros((0, 3), np.int64)
        edges, first = self.new.edges.astype(np.int64), self.model.layout.nodes
        ends = edges[:, ::2]
        ends[ends >= first] = self.new_numbers[ends[ends >= first] - first]
        return edges

    def by_id(self, names: pa.Array, types: Sequence[int]) -> Matches:
        rows, nodes = super().by_id(names, types)
        if not self.new:
            return rows, nodes
        for type in types:
            places = self.new.find(names, type)
            # A new node that replaces one of those was found already, under the same number.
            own = np.flatnonzero(np.append(self.new.replaces < 0, False)[places])
            rows, nodes = np.append(rows, own), np.append(nodes, self.new_numbers[places[own]])
        return rows, nodes

    def vectors(self, nodes: np.ndarray) -> np.ndarray:
        stored, is_new, rows = self._split(nodes)
        vectors = self.model.take(stored)
        if self.new:
            vectors[is_new] = self.new.vectors[rows]
        if self.model.chart is not None:
            vectors[self.get_chart(nodes)] = self.model.chart
        return vectors

    def trained(self, nodes: np.ndarray) -> np.ndarray:
        stored, is_new, rows = self._split(nodes)
        trained = self.model.trained(stored) & (stored == nodes)
        if self.new:
            trained[is_new] = self.new.trained[rows]
        return trained

    def is_meaningful(self, nodes: np.ndarray) -> np.ndarray:
        """Whether each node can be asked about."""
        if self.model.is_network:
            return self.model.is_meaningful(nodes)
        return self.trained(nodes) | self.get_chart(nodes)

    def get_chart(self, nodes: np.ndarray) -> np.ndarray:
        """Whether each node is a user with no edge, in a model that has a chart for those."""
        is_user = (self.types(nodes) == self.user_type) & (self.model.chart is not None)
        return is_user & ~self.trained(nodes)

    def types(self, nodes: np.ndarray) -> np.ndarray:
        stored, is_new, rows = self._split(nodes)
        types = self.model.layout.type_of(stored)
        types[nodes == self.stranger] = self.user_type
        if self.new:
            types[is_new] = self.new.types[rows]
        return types

    def describe(self, nodes: np.ndarray) -> dict[str, pa.Array]:
        """The columns of `NodeNames.describe`. A new node has no readable name."""
        stored, is_new, rows = self._split(nodes)
        columns = self.model.names.describe(stored)
        if self.new:
            columns["node"] = pc.replace_with_mask(
                columns["node"], pa.array(is_new), self.new.names.take(rows)
            )
        columns |= self.model.types.columns(self.types(nodes))
        if "name" in columns:
            columns["name"] = pc.if_else(pa.array(stored == nodes), columns["name"], None)
        return columns

    def _split(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Numbers that the model can look up, which nodes are new, and those nodes' rows."""
        stored = np.minimum(nodes, self.model.layout.nodes - 1)
        if not len(self.new_numbers):
            return stored, np.zeros(len(nodes), bool), self.new_numbers
        order = self.new_numbers.argsort()
        places, is_new = find(self.new_numbers[order], nodes)
        return stored, is_new, order[places[is_new]]


def read_nodes(embedder: Embedder, graph: Graph | None, options: PredictOptions, job: Job) -> Nodes:
    """`graph` has the earlier edges of users. By default it is the model's own."""
    model = embedder.model
    if not options.with_edges:
        return Nodes(model)

    def history() -> Graph:
        return graph or own_graph(model, "for the earlier edges of the users that it knows")

    flags, clock = side_file_flags(options), embedder.clock(options.time_format, job)
    edges = read_edges(
        model, [options.with_edges], flags, job, options.min_weight, bool(options.asked), clock
    )
    return Nodes(model, embedder.embed(edges, job, history) if len(edges) else None)
