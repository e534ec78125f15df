"""The edges and the labels that a MODEL has learnt from, so that it is never scored on them.

They are kept as hashes of names, which hold across graphs that number their nodes differently.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from stages.core.graph.adjacency import holds
from stages.core.graph.graph import Graph, Vocabulary
from stages.core.graph.labels import stored_labels
from stages.core.graph.model import Model
from stages.core.graph.options import SPLITS
from stages.core.graph.origin import find_graph, is_own_graph
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Progress
from stages.core.storage.hashing import hash_names, mix

SEEN_EDGES, SEEN_LABELS = "seen-edges", "seen-labels"
FITTED_EDGES = "ranker-edges"
# Up to this many edges are all known again. Beyond that, those with the lowest hashes are: as
# many, or this share of a huge graph, which still finds a leak of 50,000 held-out edges.
ALL_EDGES, _LEAST_SHARE = 1 << 17, 1 / 2048
# A graph of one relation may call it anything, so its edges match those of any relation.
_ANY_RELATION = np.uint64(0)
_TAGS, _TAG_SHIFT = 1 << 16, np.uint64(48)


@dataclass(frozen=True)
class SeenEdges:
    """`rows` has a hash of each edge's two ends, and one of its relation.

    With `undirected`, each was also seen backwards. If all were cut from logs by time, they lie
    `before` that time.
    """

    rows: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), np.uint64))
    undirected: bool = False
    before: str | None = None

    @classmethod
    def of_graph(
        cls, graph: Graph, split: str = "train", progress: Progress | None = None
    ) -> "SeenEdges":
        """A pair's hash starts with the sum of its ends' tags, so a tag a node picks the sample."""
        count, blocks = graph.edge_count(split), graph.blocks(split, progress)
        if count > (most := max(ALL_EDGES, int(_LEAST_SHARE * count))):
            batches = (hash_names(names, 0) for _, _, names in graph.names.batches())
            tags = np.concatenate([(each >> _TAG_SHIFT).astype(np.uint16) for each in batches])
            cut = -(-_TAGS * most // count)
            # Repeats of an edge are neighbours in its file, and could fill memory.
            blocks = (_distinct(each[tags[each[:, 0]] + tags[each[:, 2]] < cut]) for each in blocks)
        edges = np.concatenate([np.zeros((0, 3), np.int32), *blocks])
        before = _starts(graph).get("valid") if split == "train" else None
        return cls(_lowest(_rows(graph, edges), most), graph.undirected, before)

    @classmethod
    def stored_in(cls, holder: Vocabulary) -> "SeenEdges":
        """The edges that a MODEL has seen, or that a GRAPH's features have."""
        if SEEN_EDGES in holder.artifact.files:
            return cls(holder.read_whole(SEEN_EDGES), **holder.artifact.meta["seen"])
        # An earlier release kept none, so they are taken from the model's GRAPH if that is there.
        has_trained = holder.artifact.manifest["options"].get("epochs") != 0
        if isinstance(holder, Model) and has_trained and (graph := find_graph(holder)):
            return cls.of_graph(graph)
        return cls()

    @classmethod
    def fitted_by(cls, ranked: Model) -> "SeenEdges":
        """The edges that a ranker's weights were fitted on."""
        return cls(ranked.read_whole(FITTED_EDGES), **ranked.artifact.meta["ranker"]["seen"])

    @property
    def meta(self) -> dict[str, Any]:
        return {"undirected": self.undirected, "before": self.before}

    def __or__(self, other: "SeenEdges") -> "SeenEdges":
        if not len(self.rows) or not len(other.rows):
            return self if len(self.rows) else other
        times = [self.before or "", other.before or ""]
        return SeenEdges(
            _lowest(np.vstack([self.rows, other.rows]), max(len(self.rows), len(other.rows))),
            self.undirected or other.undirected,
            max(times, key=_moment) if all(times) else None,
        )

    def as_relations(self, names: pa.Array) -> "SeenEdges":
        """A copy in which the edges of a lone relation count as edges of each of `names`."""
        is_lone = self.rows[:, 1] == _ANY_RELATION
        pairs = self.rows[is_lone, 0]
        named = [
            np.column_stack([pairs, np.full_like(pairs, each)]) for each in hash_names(names, 0)
        ]
        return replace(self, rows=_lowest(np.vstack([self.rows[~is_lone], *named]), len(self.rows)))

    def has(self, graph: Graph, edges: np.ndarray) -> np.ndarray:
        found = self._has(_rows(graph, edges))
        if self.undirected or graph.undirected:
            # Where each type has its own ids, user 7 and film 9 are not user 9 and film 7.
            heads, tails = graph.layout.type_of(edges[:, ::2]).T
            can_turn = (heads == tails) | graph.types.shared_names
            found |= can_turn & self._has(_rows(graph, edges[:, ::-1]))
        return found

    def _has(self, rows: np.ndarray) -> np.ndarray:
        (pairs, relations), (own_pairs, own_relations) = rows.T, self.rows.T
        return (
            np.isin(pairs ^ relations, own_pairs ^ own_relations)
            | np.isin(pairs, own_pairs[own_relations == _ANY_RELATION])
            | (relations == _ANY_RELATION) & np.isin(pairs, own_pairs)
        )


def check_held_out(graph: Graph, split: str) -> None:
    """Refuse a split that the graph itself trains on. In a log, an edge may well come again."""
    summary = graph.artifact.summary
    is_log = _starts(graph) or graph.has_times()
    if is_log or 2 * (summary["held_out_in_train"] or 0) <= graph.edge_count(split):
        return
    count = sum(int(_trains(graph, each).sum()) for each in graph.blocks(split))
    if 2 * count > graph.edge_count(split):
        raise InputError(
            f"{count} of the {graph.edge_count(split)} {split} edges of {graph.path} train too, so "
            "a score would flatter the model: remove them from the training files, or let "
            "`gemb partition --holdout` make the splits"
        )


def check_unseen(model: Model, graph: Graph, split: str, seen: SeenEdges | None = None) -> None:
    """Refuse to score a split of `graph` by vectors that have learnt from it.

    `seen` are the model's edges, if the caller has them already.
    """
    check_held_out(graph, split)
    if not model.artifact.meta["inherits"] and is_own_graph(model.artifact, graph):
        return
    if count := _count_seen(model, seen or SeenEdges.stored_in(model), graph, split):
        raise InputError(
            f"{model.path} has learnt from {split} edges of {graph.path} (at least {count} of the "
            f"{graph.edge_count(split)}), so a score would flatter it: train a model on "
            f"{graph.path}, with no --init that has seen its held-out edges, and score that"
        )


def check_unfitted(model: Model, graph: Graph, split: str) -> None:
    """Refuse to score a ranker on the edges that it was fitted on."""
    if not model.is_ranked:
        return
    if not model.artifact.meta["ranker"]["is_carried"] and is_own_graph(model.artifact, graph):
        is_fitted = split == "valid"
    else:
        is_fitted = _count_seen(model, SeenEdges.fitted_by(model), graph, split) > 0
    if is_fitted:
        raise InputError(
            f"the ranker of {model.path} was fitted on {split} edges of {graph.path}, so a score "
            "would flatter it: run `gemb evaluate` on other edges, such as its --split test, or "
            "on the model that it was made of"
        )


def has_whole_split(model: Model, graph: Graph, split: str) -> bool:
    """For a model that recorded no edges: whether its degrees count all of a held-out split."""
    if model.artifact.meta["names_digest"] != graph.artifact.meta["names_digest"]:
        return False
    if model.artifact.manifest["options"].get("epochs") == 0:
        return False
    degrees = {each: np.zeros(graph.layout.nodes, np.int64) for each in SPLITS[1:]}
    for each, counts in degrees.items():
        for edges in graph.blocks(each):
            np.add.at(counts, edges[:, ::2].ravel(), 1)
    more = model.read_whole("degrees").astype(np.int64) - graph.read_whole("degrees")
    own, (other,) = degrees.pop(split), degrees.values()
    return bool(own.any() and (more >= own).all()) and not np.array_equal(more, other)


def _count_seen(model: Model, seen: SeenEdges, graph: Graph, split: str) -> int:
    if not len(seen.rows):
        is_recorded = SEEN_EDGES in model.artifact.files
        return 0 if is_recorded else graph.edge_count(split) * has_whole_split(model, graph, split)
    start = _starts(graph).get(split)
    if seen.before and start and _moment(seen.before) <= _moment(start):
        return 0
    found = [edges[seen.has(graph, edges)] for edges in graph.blocks(split)]
    edges = np.concatenate([np.zeros((0, 3), np.int32), *found])
    # An edge that the graph trains on too is a repeat, which any of its models has seen.
    return int((~_trains(graph, edges)).sum())


def _trains(graph: Graph, edges: np.ndarray) -> np.ndarray:
    return holds(graph, edges, ("train",), Job())


def seen_labels(holder: Vocabulary) -> np.ndarray:
    """Sorted `node_keys` of the nodes whose labels have shaped a MODEL, or a GRAPH's features."""
    found = [np.zeros(0, np.uint64)]
    if SEEN_LABELS in holder.artifact.files:
        found.append(holder.read_whole(SEEN_LABELS))
    if isinstance(holder, Model) and holder.target:
        nodes = np.concatenate(
            [each for each, _ in stored_labels(holder.checked("labels"), "train")]
        )
        found.append(node_keys(holder, nodes))
    return np.unique(np.concatenate(found))


def node_keys(vocabulary: Vocabulary, nodes: np.ndarray) -> np.ndarray:
    types = vocabulary.types
    kinds = None if types.shared_names else types.spelt(vocabulary.layout.type_of(nodes))
    return name_keys(vocabulary.names.take(nodes), kinds)


def name_keys(names: pa.Array, types: pa.Array | None) -> np.ndarray:
    """A hash of each node's name and, where that does not tell the node, of its type's."""
    return (
        hash_names(names, 0) if types is None else hash_names(names, 0) ^ mix(hash_names(types, 0))
    )


def labels_were_seen(model: Model, count: int) -> InputError:
    return InputError(
        f"{model.path} has learnt the labels of {count} of these nodes, so a score would flatter "
        "it: hold labels out before it trains, by `gemb partition --holdout-labels 0.2` or by "
        "`test` in a `split` column of its --labels, and score those"
    )


def _rows(graph: Graph, edges: np.ndarray) -> np.ndarray:
    nodes = np.sort(edges[:, ::2], axis=None)
    nodes = nodes[np.diff(nodes, prepend=-1) > 0]
    hashes = _name_hashes(graph, nodes)
    heads, tails = (hashes[nodes.searchsorted(edges[:, end])] for end in (0, 2))
    tags = (heads >> _TAG_SHIFT) + (tails >> _TAG_SHIFT)
    pairs = tags << _TAG_SHIFT | mix(mix(heads) + tails) >> np.uint64(16)
    if graph.relation_count == 1:
        return np.column_stack([pairs, np.full_like(pairs, _ANY_RELATION)])
    return np.column_stack([pairs, hash_names(graph.relation_names, 0)[edges[:, 1]]])


def _name_hashes(graph: Graph, nodes: np.ndarray) -> np.ndarray:
    """The hashes of sorted nodes, with only a batch of names in memory."""
    hashes = np.empty(len(nodes), np.uint64)
    for _, start, names in graph.names.batches():
        own = slice(*nodes.searchsorted([start, start + len(names)]))
        hashes[own] = hash_names(names, 0)[nodes[own] - start]
    return hashes


def _distinct(edges: np.ndarray) -> np.ndarray:
    return edges[np.append(True, (edges[1:] != edges[:-1]).any(axis=1))[: len(edges)]]


def _lowest(rows: np.ndarray, most: int) -> np.ndarray:
    """The distinct rows with the lowest hashes, in order."""
    return _distinct(rows[np.lexsort(rows.T[::-1])])[: max(most, ALL_EDGES)]


def _starts(graph: Graph) -> dict[str, str]:
    """When each held-out split begins, if the graph was cut by time."""
    return graph.artifact.summary.get("held_out_from", {})


def _moment(time: str) -> float:
    """A time as `partition` reports it: a date in UTC, or a bare number."""
    if time.endswith("Z"):
        return np.datetime64(time[:-1], "us").astype(np.int64) / 1e6
    return float(time)
