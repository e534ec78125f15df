"""Which held-out edges are ranked, against which nodes, and in which batches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.layout import Layout
from stages.core.runtime.arrays import equal_rows, find, pack, run_starts, unpack
from stages.core.runtime.errors import InputError, clip
from stages.core.scores.options import DEFAULT_CANDIDATES
from stages.core.scores.queries import Queries, pairs_of
from stages.core.scores.question import Question
from stages.core.storage.hashing import hash_edges, mix

SAMPLE_EDGES = 100_000
# Edges times nodes: about two minutes of two cores at 200 floats a node.
_AUTO_FULL_LIMIT = 15 * 10**9
# However many nodes there are. The MRR of so many edges is within about 0.015 of that of all.
FEWEST_EDGES = 2000


@dataclass(frozen=True)
class Protocol:
    """`edges` are ranked, of the `all_edges` that the split has for the question.

    Each is ranked against the nodes of its answer's type, up to `candidates` of them. With
    `repeats`, a user's list may hold the items that earlier splits have for that user.
    """

    question: Question
    split: str
    name: str
    edges: int
    all_edges: int
    candidates: int
    seed: int
    repeats: bool = False

    @classmethod
    def choose(
        cls,
        graph: Graph,
        split: str,
        name: str = "auto",
        candidates: int = DEFAULT_CANDIDATES,
        seed: int = 0,
        most_edges: int | None = None,
        question: Question | None = None,
        repeats: bool = False,
    ) -> "Protocol":
        question = question or Question.of(graph)
        all_edges = question.edge_count(graph, split)
        if not all_edges:
            relation = question.relation_name(graph)
            whose = "" if relation is None else f" of the relation {clip(relation)}"
            raise InputError(
                f"{graph.path} has no {split} edges{whose}: run `gemb partition` with --{split} "
                "FILE, or with a --holdout large enough to take some"
            )
        edges, largest = min(all_edges, most_edges or all_edges), question.most_candidates(graph)
        if name == "sampled":
            edges = min(edges, SAMPLE_EDGES)
        elif name == "auto":
            # Fewer edges only add noise, where fewer candidates would raise every figure.
            name, affordable = "full", _AUTO_FULL_LIMIT // largest
            if edges > affordable:
                # A sample is ranked twice, by edges and by whole users.
                edges = min(edges, max(FEWEST_EDGES, affordable // 2))
        candidates = largest if name == "full" else min(candidates, largest)
        return cls(question, split, name, edges, all_edges, candidates, seed, repeats)

    @property
    def takes_every_edge(self) -> bool:
        return self.edges == self.all_edges

    def candidates_of(self, layout: Layout, node_type: int) -> range | np.ndarray:
        """The candidates of a type, in rising order."""
        nodes = range(*layout.type_range(node_type))
        if len(nodes) <= self.candidates:
            return nodes
        rng = np.random.default_rng([self.seed, node_type])
        return nodes.start + np.sort(rng.choice(len(nodes), self.candidates, replace=False))

    def item_count(self, layout: Layout) -> int:
        """How many candidates the users' lists draw from."""
        ends = [int(not reverse) for reverse in self.question.passes[0]]
        sizes = np.take(layout.sizes, np.unique(self.question.ends[:, ends]))
        return int(sizes.clip(max=self.candidates).sum())

    def is_candidate(self, layout: Layout, nodes: np.ndarray) -> np.ndarray:
        types, drawn = layout.type_of(nodes), np.ones(len(nodes), bool)
        for own in equal_rows(types):
            if not isinstance(sample := self.candidates_of(layout, types[own[0]]), range):
                drawn[own] = find(sample, nodes[own])[1]
        return drawn


class Batch(NamedTuple):
    """Some queries, and their held-out answers as sorted, distinct pairs.

    `repeats[i]` counts the edges that have pair i's answer as their tail, and as their head.
    """

    queries: Queries
    pairs: np.ndarray
    repeats: np.ndarray

    @property
    def relations(self) -> np.ndarray:
        """Each pair's relation."""
        return self.queries.relations[unpack(self.pairs)[0]]

    def part(self, rows: slice) -> tuple["Batch", slice]:
        """The batch of some of the queries, and the places that its pairs have in this one."""
        places, pairs = pairs_of(self.pairs, rows)
        return Batch(self.queries[rows], pairs, self.repeats[places]), places


def batches(graph: Graph, protocol: Protocol, size: int, by_user: bool = False) -> Iterator[Batch]:
    """About `size` answers at a time, and all of one query's together.

    A protocol that leaves edges out takes those with the lowest hashes, so the same ones however
    the graph is partitioned. `by_user` takes whole users so, and asks only for their items.
    """
    passes = protocol.question.passes
    for directions in passes[:1] if by_user else passes:
        limit = np.uint64(2**64 - 1)
        priority = _user_hashes if by_user else _edge_hashes
        if not protocol.takes_every_edge:
            blocks = _rows(graph, protocol, directions)
            limit = _nth_lowest(blocks, priority, protocol.edges * len(directions))
        parts = -(-protocol.edges * len(directions) // size)
        for part in range(parts):
            found = []
            for rows in _rows(graph, protocol, directions):
                rows = rows[mix(pack(rows[:, 0], rows[:, 1]).view(np.uint64)) % parts == part]
                found.append(_merged(rows[priority(rows) <= limit]))
            if len(rows := _merged(np.concatenate(found))):
                queries, index = Queries.distinct(rows[:, 0], rows[:, 1], directions[0])
                yield Batch(queries, pack(index, rows[:, 2]), rows[:, 3:])


def _rows(graph: Graph, protocol: Protocol, directions: tuple[bool, ...]) -> Iterator[np.ndarray]:
    """Blocks of (anchor, relation, answer, repeats as a tail, repeats as a head)."""
    for edges in map(protocol.question.select, graph.blocks(protocol.split)):
        for reverse in directions:
            rows = np.zeros((len(edges), 5), np.int32)
            rows[:, :3] = edges[:, ::-1] if reverse else edges
            rows[:, 3 + reverse] = 1
            yield rows


def _edge_hashes(rows: np.ndarray) -> np.ndarray:
    is_reversed = rows[:, 4:] > 0
    return hash_edges(np.where(is_reversed, rows[:, 2::-1], rows[:, :3]))


def _user_hashes(rows: np.ndarray) -> np.ndarray:
    return mix(rows[:, 0].astype(np.uint64))


def _nth_lowest(
    blocks: Iterator[np.ndarray], priority: Callable[[np.ndarray], np.ndarray], count: int
) -> np.uint64:
    lowest = np.zeros(0, np.uint64)
    for rows in blocks:
        lowest = np.concatenate([lowest, priority(rows)])
        if len(lowest) > count:
            lowest = np.partition(lowest, count)[:count]
    return lowest.max()


def _merged(rows: np.ndarray) -> np.ndarray:
    """The rows in order, with the repeats of each added up."""
    rows = rows[np.lexsort((rows[:, 2], pack(rows[:, 0], rows[:, 1])))]
    firsts = run_starts(*rows.T[:3])
    return np.hstack([rows[firsts, :3], np.add.reduceat(rows[:, 3:], firsts, dtype=np.int32)])
