"""Vectors for the nodes among some edges that a model has not learned."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import pyarrow as pa

from stages.core.graph.model import Model, is_sound
from stages.core.graph.names import UNKNOWN, rows_in
from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.job import Job
from stages.core.runtime.threads import open_team
from stages.families.common.new_nodes.edges import NewEdges, check_memory
from stages.families.common.new_nodes.ends import locate, relation_numbers
from stages.families.common.new_nodes.links import Links
from stages.families.registry import family_of

_BLOCK_LINKS = 2048
# The rows that each of a node's links takes while that node is fitted.
_ROWS_A_LINK = 4


@dataclass(frozen=True)
class NewNodes:
    """Nodes that replace an untrained node of the model come first. The others' `replaces` is -1.

    `edges` has all rows of (head, relation, tail), where new node i has the number
    `model.layout.nodes + i`. `used_edges` counts those that join a new node to a trained one.
    """

    names: pa.Array
    types: np.ndarray
    vectors: np.ndarray
    trained: np.ndarray
    replaces: np.ndarray
    edges: np.ndarray
    used_edges: int

    def find(self, names: pa.Array, node_type: int) -> np.ndarray:
        """Each name's row, or -1."""
        rows = np.flatnonzero(self.types == node_type)
        return np.append(rows, -1)[rows_in(names, self.names.take(rows))]


class RowFit(Protocol):
    """A family's way to make the vectors of new nodes from those of their neighbours."""

    def prepare(self, types: list[int]) -> None:
        """Read what all nodes with neighbours of these types need, before threads share this."""

    def vectors(self, links: Links) -> np.ndarray: ...


class Embedder:
    """An embedder keeps what it has read of the model, so that later calls are quick."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def embed(self, edges: NewEdges, job: Job) -> NewNodes:
        model, method = self.model, self._method
        relations, ends = relation_numbers(model, edges), locate(model, edges)
        first, mean_weight = model.layout.nodes, model.artifact.meta.get("mean_weight")
        weights = np.tile(edges.weights(mean_weight or 1), 2)
        numbers, _ = ends.numbered(first)
        is_trained = numbers < first
        is_trained[is_trained] = model.trained(numbers[is_trained])
        # Each edge stands twice: from its head, and then from its tail.
        others = np.roll(np.arange(len(numbers)), len(edges))
        is_link = ~is_trained & is_trained[others] & (weights > 0)
        is_new = (numbers >= first) | np.isin(numbers, numbers[is_link])
        new, firsts, places = np.unique(numbers[is_new], return_index=True, return_inverse=True)
        rows = np.flatnonzero(is_new)[firsts]
        numbers[is_new] = first + places

        both_ways = np.concatenate([relations, relations + model.reverse_offset])
        fitted, links = Links.merged(
            nodes=numbers[is_link] - first,
            relations=both_ways[is_link],
            neighbours=numbers[others[is_link]],
            weights=weights[is_link],
            types=ends.types[is_link],
            mean_weight=mean_weight,
        )
        held_rows = 2 * len(new) + _ROWS_A_LINK * np.bincount(links.owners).max(initial=0)
        check_memory(4 * model.dim * held_rows, "the new nodes", "embed them in parts", job)
        vectors, trained = np.zeros((len(new), model.dim), np.float32), np.zeros(len(new), bool)
        if len(fitted):
            vectors[fitted], trained[fitted] = self._fit(method, links, job), True
        heads, tails = numbers.reshape(2, -1)
        nodes = NewNodes(
            names=ends.names.take(rows),
            types=ends.types[rows],
            vectors=vectors,
            trained=trained,
            replaces=np.where(new < first, new, UNKNOWN),
            edges=np.column_stack([heads, relations, tails]),
            used_edges=int(is_link.sum()),
        )
        if not trained.all():
            job.progress.warn(
                f"{len(new) - len(fitted)} new node(s), such as "
                f"{clip(nodes.names[trained.argmin()])}, have no edge to a node that {model.path} "
                "has learned: their vectors are zeros, and are marked untrained"
            )
        return nodes

    @cached_property
    def _method(self) -> RowFit:
        if not (fit_rows := family_of(self.model.name).fit_rows):
            raise InputError(
                f"{self.model.path} is a network, which needs the features of new nodes: give "
                "those to `gemb embed` as --features"
            )
        return fit_rows(self.model)

    def _fit(self, method: RowFit, links: Links, job: Job) -> np.ndarray:
        vectors, done = np.empty((links.owner_count, self.model.dim), np.float32), 0
        with open_team(job.threads) as team:
            method.prepare(np.unique(self.model.layout.type_of(links.neighbours)).tolist())
            for block in team.map(method.vectors, links.blocks(_BLOCK_LINKS)):
                vectors[done : (done := done + len(block))] = block
                job.progress.advance("embedding", done, links.owner_count, "nodes")
        if not is_sound(vectors):
            raise InputError("a new vector overflowed: give weights on the scale of training")
        return vectors
