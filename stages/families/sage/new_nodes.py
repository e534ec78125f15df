"""`gemb embed` with a GraphSAGE model: join a GRAPH, further edges and features, and apply it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from stages.core.features import FeatureFiles, read_features
from stages.core.graph.adjacency import Adjacency
from stages.core.graph.graph import Graph, Vocabulary
from stages.core.graph.model import Model
from stages.core.graph.names import UNKNOWN
from stages.core.graph.node_tables import NodeTables
from stages.core.graph.node_types import ANY_TYPE
from stages.core.graph.vector_tables import FeatureColumns
from stages.core.runtime.errors import InputError, clip, clip_all
from stages.core.runtime.job import Job
from stages.core.runtime.memory import block_rows, blocks
from stages.core.runtime.threads import open_team
from stages.core.storage.spill import Scratch
from stages.families.common.new_nodes.edges import NewEdges, check_memory
from stages.families.common.new_nodes.embedded import Embedded
from stages.families.common.new_nodes.ends import Ends, locate, locate_rows
from stages.families.sage.layers import ForwardPass, Layers
from stages.families.sage.neighbours import Neighbours

_NO_ENDS = Ends(pa.array([], pa.string()), np.zeros(0, np.int64), np.zeros(0, np.int64))


@dataclass(frozen=True)
class _Features:
    """A node has its row of `given`, or else its row of the GRAPH's, or else zeros."""

    stored: np.ndarray
    given: np.ndarray
    given_rows: np.ndarray

    def has(self, nodes: np.ndarray) -> np.ndarray:
        return (nodes < len(self.stored)) | (self.given_rows[nodes] >= 0)

    def of(self, nodes: np.ndarray) -> np.ndarray:
        rows = self.given_rows[nodes]
        values = np.zeros((len(nodes), self.given.shape[1]), np.float32)
        values[nodes < len(self.stored)] = self.stored[nodes[nodes < len(self.stored)]]
        values[rows >= 0] = self.given[rows[rows >= 0]]
        return values


def apply_network(
    model: Model,
    graph: Graph | None,
    edges: NewEdges | None,
    given_features: FeatureFiles,
    scratch: Scratch,
    job: Job,
) -> Embedded:
    """Embed all nodes or, given both a graph and edges, the new ones."""
    layers, vocabulary, features = Layers.of(model), graph or model, given_features.paths
    stored = _stored_features(graph, features, model, layers)
    ends = locate(vocabulary, edges) if edges else _NO_ENDS
    owners, given = _NO_ENDS, stored[:0]
    if features:
        owners, given = _read_features(given_features, model, vocabulary, ends, layers, job)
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
    table = _Features(stored, given, _rows_of(described, count, owners.names, clip_all(features)))
    nodes = np.arange(count)
    if graph and edges:
        nodes = np.union1d(linked[~_has_learned(model, graph, ends)], nodes[first:])
    without = _check_features(table, linked if edges else nodes, graph, job)

    adjacency = Adjacency.of(graph, "train", job) if graph else None
    pairs = linked.reshape(2, -1)
    neighbours = Neighbours(adjacency, pairs[:, ~edges.is_low] if edges else pairs, count)
    vectors, trained = _forward(layers, nodes, neighbours, table, scratch, job)
    if not trained.all():
        job.progress.note(
            f"{np.count_nonzero(~trained)} node(s) have no neighbour: their vectors come from "
            "their own features alone, and are marked untrained"
        )
    return Embedded(
        vocabulary=vocabulary,
        nodes=nodes[nodes < first],
        names=named.names.take(rows),
        types=named.types[rows],
        trained=trained,
        vectors=lambda block: vectors[nodes[block]],
        counts={**(edges.counts if edges else {}), "nodes_without_features": without},
    )


def _forward(
    layers: Layers,
    nodes: np.ndarray,
    neighbours: Neighbours,
    features: _Features,
    scratch: Scratch,
    job: Job,
) -> tuple[np.ndarray, np.ndarray]:
    """A table in which `nodes` have their vectors, and whether each of them has a neighbour."""
    needed = [nodes]
    for _ in range(layers.count):
        needed.insert(0, neighbours.around(needed[0]))
    forward = ForwardPass(layers, neighbours.nodes, len(needed[0]), scratch, job.memory // 2)
    is_linked = np.zeros(neighbours.nodes, bool)

    def feed(block: np.ndarray) -> None:
        forward.feed(block, features.of(block))

    def targets(depth: int) -> Iterator[np.ndarray]:
        return neighbours.blocks(needed[depth + 1], layers.dim)

    def means(block: np.ndarray, table: np.ndarray) -> np.ndarray:
        matrix = neighbours.mean_matrix(block)
        is_linked[block] = np.diff(matrix.indptr) > 0
        return matrix @ table

    overflow = InputError("a vector overflowed: give features on the scale of training")
    spans = blocks(0, len(needed[0]), block_rows(8 * max(layers.width, layers.dim)))
    with open_team(job.threads) as team:
        for _ in team.map(feed, (needed[0][start:stop] for start, stop in spans)):
            job.progress.advance("embedding", 0, layers.count, "layers")
        return forward.finish(targets, means, overflow, team, job.progress), is_linked[nodes]


def _check_width(width: int, source: object, model: Model, layers: Layers) -> None:
    if width != layers.width:
        raise InputError(
            f"{source} has {width} features a node, and {model.path} was trained on "
            f"{layers.width}: give the same features, in the same order"
        )


def _stored_features(
    graph: Graph | None, features: tuple[Path, ...], model: Model, layers: Layers
) -> np.ndarray:
    if graph and "features" in graph.artifact.files:
        stored = np.load(graph.checked("features"), mmap_mode="r")
        _check_width(stored.shape[1], graph.path, model, layers)
        return stored
    if not features:
        raise InputError(
            "a network needs the nodes' features: give --features, or a --graph that has them"
        )
    return np.zeros((0, layers.width), np.float32)


def _read_features(
    given: FeatureFiles,
    model: Model,
    vocabulary: Vocabulary,
    ends: Ends,
    layers: Layers,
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
    if set(widths) == {layers.width}:
        return named, tables[0] if len(tables) == 1 else np.concatenate(tables)
    _check_width(sum(widths), " and ".join(map(str, paths)), model, layers)
    numbers, firsts = named.forgotten().numbered(0)
    rows, start = np.zeros((len(firsts), layers.width), np.float32), 0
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


def _check_features(table: _Features, nodes: np.ndarray, graph: Graph | None, job: Job) -> int:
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
