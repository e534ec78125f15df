"""A smaller GRAPH of the best-connected nodes, on which short trials still learn something."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from stages.core.graph.graph import Graph, share_of_slices
from stages.core.runtime.job import Job, Progress
from stages.core.scores.ranking import popularity
from stages.core.storage.hashing import mix
from stages.core.tables.output import write_table
from stages.partition.options import PartitionOptions
from stages.partition.stage import partition

_BLOCK_EDGES = 1 << 18
_HOLDOUT = 0.05


def dense_core(graph: Graph, share: float, folder: Path, job: Job) -> Graph:
    """About `share` of the training edges. It holds out validation edges of its own."""
    source, out = folder / "core.parquet", folder / "core"
    job = replace(job, force=False, progress=Progress())
    if not source.exists():
        write_table(source, _core_edges(graph, share), job.progress)
    options = PartitionOptions(
        holdout=_HOLDOUT, undirected=graph.undirected, bipartite=graph.signatures.is_log
    )
    partition({"train": [source]}, out, options, job)
    return Graph.open(out)


def _core_edges(graph: Graph, share: float) -> Iterator[pa.RecordBatch]:
    parts, least = -(-graph.edge_count("train") // _BLOCK_EDGES), None
    for part in range(parts):
        slices = share_of_slices(*graph.buckets("train"), part, parts)
        edges = graph.read_edges("train", *slices)
        density = np.minimum(_density(graph, edges[:, 0]), _density(graph, edges[:, 2]))
        # Any part is a fair sample of the edges.
        least = np.quantile(density, 1 - share) if least is None else least
        kept = density >= least
        columns = dict(zip(("head", "relation", "tail"), edges[kept].T, strict=True))
        if "weights" in graph.artifact.files:
            columns["weight"] = graph.read_weights(*slices)[kept]
        yield pa.record_batch(columns)


def _density(graph: Graph, nodes: np.ndarray) -> np.ndarray:
    """A node's degree, and a fraction from its hash to break ties."""
    return popularity(graph, nodes) + mix(nodes.astype(np.uint64)) / 2.0**64
