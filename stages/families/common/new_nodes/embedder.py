"""Vectors for the nodes among some edges that a model has not learned."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import pyarrow as pa

from stages.core.graph.adjacency import Adjacency
from stages.core.graph.graph import Graph
from stages.core.graph.model import Model, is_sound
from stages.core.graph.names import UNKNOWN, rows_in
from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.job import Job
from stages.core.runtime.threads import open_team
from stages.core.tables.times import Clock
from stages.families.common.new_nodes.edges import NewEdges, check_memory
from stages.families.common.new_nodes.ends import locate, relation_numbers
from stages.families.common.new_nodes.links import Links
from stages.families.registry import family_of

_BLOCK_LINKS = 2048
# The rows that each of a node's links takes while that node is fitted.
_ROWS_A_LINK = 4
_EVENT_BYTES = 192


@dataclass(frozen=True)
class NewNodes:
    """Nodes that replace a node of the model come first. The others' `replaces` is -1.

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
        self.model, self._preparing = model, threading.Lock()

    @property
    def _reads_events(self) -> bool:
        return family_of(self.model.name).reads_events

    def clock(self, time_format: str | None, job: Job) -> Clock | None:
        """How to read the times of new edges, if the model has a use for them."""
        if self._reads_events:
            reading = self.model.reading
            return Clock(time_format or reading.time_format, order=reading.date_order)
        job.progress.no_effect(f"on a {self.model.name} model", time_format=time_format)
        return None

    def embed(
        self, edges: NewEdges, job: Job, history: Callable[[], Graph] | None = None
    ) -> NewNodes:
        """With a `history`, the vectors are for queries, and a family of events refreshes users.

        It gives the graph of their earlier events, and is called only if some are known.
        """
        model, method = self.model, self._method
        relations, ends = relation_numbers(model, edges), locate(model, edges)
        first, mean_weight = model.layout.nodes, model.artifact.meta.get("mean_weight")
        weights = np.tile(edges.weights(mean_weight or 1), 2)
        numbers, _ = ends.numbered(first)
        is_trained = numbers < first
        is_trained[is_trained] = model.trained(numbers[is_trained])
        # Each edge stands twice: from its head, and then from its tail.
        others = np.roll(np.arange(len(numbers)), len(edges))
        is_open = ~is_trained
        is_open[: len(edges)] |= bool(history) and self._reads_events
        is_link = is_open & is_trained[others] & (weights > 0)
        is_new = (numbers >= first) | np.isin(numbers, numbers[is_link])
        new, firsts, places = np.unique(numbers[is_new], return_index=True, return_inverse=True)
        rows = np.flatnonzero(is_new)[firsts]
        neighbours = numbers[others]
        numbers[is_new] = first + places

        both_ways = np.concatenate([relations, relations + model.reverse_offset])
        columns = numbers - first, both_ways, neighbours, weights, ends.types
        events = [[each[is_link] for each in (*columns, np.tile(edges.steps, 2))]]
        if history and len(known := np.flatnonzero(is_trained[rows])):
            events += _earlier_events(history(), new[known], known, job)
        fitted, links = Links.of(mean_weight, *map(np.concatenate, zip(*events, strict=True)))
        if not self._reads_events:
            links = links.merged()
        elif not mean_weight:
            links.weights[:] = 1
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
            fate = "their vectors are zeros, and are marked untrained"
            if history and model.chart is not None:
                fate = "such a user gets the chart, and such an item no answers"
            job.progress.warn(
                f"{len(new) - len(fitted)} new node(s), such as "
                f"{clip(nodes.names[trained.argmin()])}, have no edge to a node that {model.path} "
                f"has learned: {fate}"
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
            with self._preparing:
                method.prepare(np.unique(self.model.layout.type_of(links.neighbours)).tolist())
            for block in team.map(method.vectors, links.blocks(_BLOCK_LINKS)):
                vectors[done : (done := done + len(block))] = block
                job.progress.advance("embedding", done, links.owner_count, "nodes")
        if not is_sound(vectors):
            raise InputError("a new vector overflowed: give weights on the scale of training")
        return vectors


def _earlier_events(
    graph: Graph, users: np.ndarray, owners: np.ndarray, job: Job
) -> Iterator[list[np.ndarray]]:
    """The columns of `Links.of` for the training events of sorted `users`, at negative times."""
    adjacency = Adjacency.of(graph, "train", job)
    size = _EVENT_BYTES * int(adjacency.counts(users).sum())
    check_memory(size, "these users' earlier edges", "refresh them in parts", job)
    parts = list(adjacency.entries(users))
    latest = max((each.times.max() for each in parts if each.times is not None), default=0)
    for nodes, neighbours, relations, weights, times in parts:
        yield [
            owners[users.searchsorted(nodes)],
            relations,
            neighbours,
            np.ones(len(nodes)) if weights is None else weights,
            graph.layout.type_of(nodes),
            (np.zeros(len(nodes), np.int64) if times is None else times) - latest - 1,
        ]
