"""A GRAPH, further edges and features as one graph, for a model that computes from those."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from stages.core.features import FeatureFiles, read_features
from stages.core.graph.graph import Graph, Vocabulary
from stages.core.graph.model import Model
from stages.core.graph.names import UNKNOWN
from stages.core.graph.node_tables import NodeTables
from stages.core.graph.node_types import ANY_TYPE
from stages.core.graph.stored_features import StoredFeatures
from stages.core.graph.vector_tables import FeatureColumns
from stages.core.runtime.errors import InputError, clip, clip_all
from stages.core.runtime.feature_rows import Matrix
from stages.core.runtime.job import Job
from stages.families.common.new_nodes.edges import NewEdges, check_memory
from stages.families.common.new_nodes.embedded import Embedded
from stages.families.common.new_nodes.ends import Ends, locate, locate_rows

_NO_ENDS = Ends(pa.array([], pa.string()), np.zeros(0, np.int64), np.zeros(0, np.int64))


@dataclass(frozen=True)
class JoinedFeatures:
    """A node has its row of `given`, or else its row of the GRAPH's, or else zeros."""

    stored: Matrix
    given: np.ndarray
    given_rows: np.ndarray

    def has(self, nodes: np.ndarray) -> np.ndarray:
        return (nodes < len(self.stored)) | (self.given_rows[nodes] >= 0)

    def of(self, nodes: np.ndarray) -> Matrix:
        rows, is_stored = self.given_rows[nodes], nodes < len(self.stored)
        if is_stored.all() and (rows < 0).all():
            return self.stored.take(nodes)
        values = np.zeros((len(nodes), self.given.shape[1]), np.float32)
        values[is_stored] = self.stored.take(nodes[is_stored]).dense()
        values[rows >= 0] = self.given[rows[rows >= 0]]
        return Matrix.of_dense(values)


@dataclass(frozen=True)
class Joined:
    """The GRAPH's nodes come first, and then the `new` ones. `wanted` are those to embed.

    `pairs` has a row of the heads of `edges`, and one of their tails.
    """

    model: Model
    graph: Graph | None
    edges: NewEdges | None
    pairs: np.ndarray
    new: Ends
    features: JoinedFeatures
    wanted: np.ndarray
    without_features: int

    @property
    def vocabulary(self) -> Vocabulary:
        return self.graph or self.model

    @property
    def first_new(self) -> int:
        return self.graph.layout.nodes if self.graph else 0

    @property
    def nodes(self) -> int:
        return self.first_new + len(self.new.names)

    def embedded(self, vectors: np.ndarray, is_linked: np.ndarray, job: Job) -> Embedded:
        """Both arrays have a row for each wanted node at its number."""
        wanted, trained = self.wanted, is_linked[self.wanted]
        if not trained.all():
            job.progress.note(
                f"{np.count_nonzero(~trained)} node(s) have no neighbour: their vectors come from "
                "their own features alone, and are marked untrained"
            )
        counts = self.edges.counts if self.edges else {}
        return Embedded(
            vocabulary=self.vocabulary,
            nodes=wanted[wanted < self.first_new],
            names=self.new.names,
            types=self.new.types,
            trained=trained,
            vectors=lambda block: vectors[wanted[block]],
            counts={**counts, "nodes_without_features": self.without_features},
        )


def join(
    model: Model,
    width: int,
    graph: Graph | None,
    edges: NewEdges | None,
    given_features: FeatureFiles,
    job: Job,
) -> Joined:
    """All nodes are wanted or, given both a graph and edges, the new ones.

    `width` is the model's count of features, which may be 0.
    """
    vocabulary, features = graph or model, given_features.paths if width else ()
    stored = _stored_features(graph, features, model, width)
    ends = locate(vocabulary, edges) if edges else _NO_ENDS
    owners, given = _NO_ENDS, np.zeros((0, width), np.float32)
    if features:
        owners, given = _read_features(given_features, model, vocabulary, ends, width, job)
    named = Ends(
        pa.concat_arrays([ends.names, owners.names]),
        np.append(ends.types, owners.types),
        np.append(ends.nodes, owners.nodes),
    )
    # With no GRAPH, a name that the model has may well be another node's.
    first = graph.layout.nodes if graph else 0
    numbers, rows = (named if graph else named.forgotten()).numbered(first)
    linked, described = np.split(numbers, [len(ends.nodes)])
    count = first + len(rows)
    given_rows = _rows_of(described, count, owners.names, clip_all(features))
    table, nodes = JoinedFeatures(stored, given, given_rows), np.arange(count)
    if graph and edges:
        nodes = np.union1d(linked[~_has_learned(model, graph, ends)], nodes[first:])
    without = _check_features(table, linked if edges else nodes, graph, job) if width else 0
    new = Ends(named.names.take(rows), named.types[rows], numbers[rows])
    return Joined(model, graph, edges, linked.reshape(2, -1), new, table, nodes, without)


def _check_width(found: int, source: object, model: Model, width: int) -> None:
    if found != width:
        raise InputError(
            f"{source} has {found} features a node, and {model.path} was trained on {width}: give "
            "the same features, in the same order"
        )


def _stored_features(
    graph: Graph | None, features: tuple[Path, ...], model: Model, width: int
) -> Matrix:
    if width and graph and (stored := StoredFeatures.of(graph)):
        _check_width(stored.width, graph.path, model, width)
        return stored.mapped()
    if width and not features:
        raise InputError(
            "a network needs the nodes' features: give --features, or a --graph that has them"
        )
    return Matrix.of_dense(np.zeros((0, width), np.float32))


def _read_features(
    given: FeatureFiles,
    model: Model,
    vocabulary: Vocabulary,
    ends: Ends,
    width: int,
    job: Job,
) -> tuple[Ends, np.ndarray]:
    """Files that each have all features are parts of one table. Others stand side by side."""
    paths, labels = given.paths, model.artifact.meta.get("label_columns", ())
    # The columns are those that the network was trained on, whichever graph the nodes are of.
    reading = replace(model.reading, text=given.text.over(model.reading.text))
    opener = replace(NodeTables.of(vocabulary), reading=reading, count_known=None)
    owners, tables = zip(
        *(
            _read_file(path, opener, FeatureColumns(given.columns, labels), vocabulary, ends, job)
            for path in paths
        ),
        strict=True,
    )
    named = Ends(
        pa.concat_arrays([each.names for each in owners]),
        *map(np.concatenate, list(zip(*owners, strict=True))[1:]),
    )
    widths = [table.shape[1] for table in tables]
    if set(widths) == {width}:
        return named, tables[0] if len(tables) == 1 else np.concatenate(tables)
    _check_width(sum(widths), " and ".join(map(str, paths)), model, width)
    numbers, firsts = named.forgotten().numbered(0)
    rows, start = np.zeros((len(firsts), width), np.float32), 0
    for path, own, table, stop in zip(paths, owners, tables, np.cumsum(widths), strict=True):
        places = numbers[start : (start := start + len(table))]
        _rows_of(places, len(firsts), own.names, str(path))
        rows[places, stop - table.shape[1] : stop] = table
    return Ends(named.names.take(firsts), named.types[firsts], named.nodes[firsts]), rows


def _read_file(
    path: Path,
    tables: NodeTables,
    columns: FeatureColumns,
    vocabulary: Vocabulary,
    ends: Ends,
    job: Job,
) -> tuple[Ends, np.ndarray]:
    """The rows' nodes, and the rows. A row whose type nothing tells is left out."""
    parts, size = [], 0
    for names, node_type, rows in read_features(path, tables, columns):
        parts.append((names, np.full(len(names), node_type), rows))
        size += 2 * (names.nbytes + rows.nbytes)
        check_memory(size, path, "`gemb partition` the graph with them, and give --graph", job)
    if not parts:
        raise InputError(f"{path} has no node of these types: give other --features")
    all_names, all_types, all_rows = zip(*parts, strict=True)
    names, types, nodes = locate_rows(
        vocabulary, pa.concat_arrays(all_names), np.concatenate(all_types), ends
    )
    kept = types != ANY_TYPE
    if not kept.all():
        job.progress.warn(
            f"{np.count_nonzero(~kept)} row(s) of {path} are left out, since no edge tells their "
            "node's type: add a `type` column"
        )
    rows = np.concatenate(all_rows)
    return Ends(names.filter(kept), types[kept], nodes[kept]), rows if kept.all() else rows[kept]


def _rows_of(described: np.ndarray, count: int, names: pa.Array, path: str) -> np.ndarray:
    """For each of `count` nodes, its place in `described`, or -1."""
    rows, places = np.full(count, -1, np.int32), np.arange(len(described))
    rows[described] = places
    if (repeated := rows[described] != places).any():
        raise InputError(f"{path} lists {clip(names[repeated.argmax()])} twice: keep one row")
    return rows


def _has_learned(model: Model, graph: Graph, ends: Ends) -> np.ndarray:
    learned = np.zeros(len(ends.nodes), bool)
    if model.types == graph.types:
        nodes = model.names.find(ends.names, ends.types)
        learned[nodes != UNKNOWN] = model.trained(nodes[nodes != UNKNOWN])
    return learned


def _check_features(table: JoinedFeatures, nodes: np.ndarray, graph: Graph | None, job: Job) -> int:
    """Returns how many of `nodes` have no features."""
    nodes = np.unique(nodes)
    without = int(np.count_nonzero(~table.has(nodes)))
    if without == len(nodes):
        raise InputError("no node of the edges has features: spell their names as the edges do")
    if without:
        known = "" if graph else ", and --graph for those that the model was trained on"
        job.progress.warn(
            f"{without} node(s) have no features, and count as having zeros: give each a row of "
            f"--features{known}"
        )
    return without
