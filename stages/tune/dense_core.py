"""A smaller GRAPH of the best-connected nodes, on which short trials still learn something."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from stages.core.graph.graph import Graph, share_of_slices
from stages.core.runtime.job import Job, Progress
from stages.core.runtime.memory import blocks
from stages.core.storage.hashing import mix
from stages.core.storage.searches import CORE_EDGES, CORE_NODES
from stages.core.tables.output import write_table
from stages.partition.options import PartitionOptions
from stages.partition.stage import partition

_BLOCK_ROWS = 1 << 18
_HOLDOUT = 0.05


def dense_core(graph: Graph, share: float, folder: Path, job: Job) -> Graph:
    """About `share` of the training edges. It holds out validation edges of its own."""
    edges, nodes, out = folder / CORE_EDGES, folder / CORE_NODES, folder / "core"
    job = replace(job, force=False, progress=Progress())
    sources = {"train": [edges], **({"nodes": [nodes]} if graph.types.named else {})}
    if not edges.exists():
        # Any part is a fair sample of the edges.
        least = float(np.quantile(next(_parts(graph))[1], 1 - share))
        if graph.types.named:
            write_table(nodes, _core_nodes(graph, least), job.progress)
        write_table(edges, _core_edges(graph, least), job.progress)
    options = PartitionOptions(
        holdout=_HOLDOUT, undirected=graph.undirected, bipartite=graph.types.are_sides
    )
    partition(sources, out, options, job)
    return Graph.open(out)


def _parts(graph: Graph) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield even shares of the buckets: edges, the density of their sparser ends, and weights."""
    parts = -(-graph.edge_count("train") // _BLOCK_ROWS)
    for part in range(parts):
        slices = share_of_slices(*graph.buckets("train"), part, parts)
        edges = graph.read_edges("train", *slices)
        yield edges, _density(graph, edges[:, ::2]).min(axis=1), graph.read_weights(*slices)


def _core_edges(graph: Graph, least: float) -> Iterator[pa.RecordBatch]:
    """A node is named by its number, which no other type has."""
    for edges, density, weights in _parts(graph):
        heads, relations, tails = edges[density >= least].T
        columns = {"head": heads, "relation": graph.relation_names.take(relations), "tail": tails}
        if "weights" in graph.artifact.files:
            columns["weight"] = weights[density >= least]
        yield pa.record_batch(columns)


def _core_nodes(graph: Graph, least: float) -> Iterator[pa.RecordBatch]:
    for span in blocks(0, graph.layout.nodes, _BLOCK_ROWS):
        nodes = np.arange(*span)
        nodes = nodes[_density(graph, nodes) >= least]
        yield pa.record_batch({"node": nodes, **graph.types.columns(graph.layout.type_of(nodes))})


def _density(graph: Graph, nodes: np.ndarray) -> np.ndarray:
    """A node's degree, and a fraction from its hash to break ties."""
    degrees = np.load(graph.checked("degrees"), mmap_mode="r")[nodes]
    return degrees + mix(nodes.astype(np.uint64)) / 2.0**64
