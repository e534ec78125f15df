"""A small graph of the same kind as a real one, on which an engine is compiled or tried."""

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.storage.artifact import Artifact
from stages.families.table.batches import make_source
from stages.families.table.chunks import cut, shuffled
from stages.families.table.negatives import Source
from stages.families.table.settings import Settings


def synthetic_graph(graph: Graph, type_size: int) -> Graph:
    """A graph with the types and the relations of `graph`, one partition, and no files."""
    meta = {**graph.artifact.meta, "sides": [type_size] * graph.layout.types, "partitions": 1}
    if graph.types.named:
        meta["types"] = {**meta["types"], "resident": []}
    return Graph(Artifact(graph.path, {**graph.artifact.manifest, "meta": meta}))


def synthetic_source(graph: Graph, settings: Settings, count: int) -> Source:
    """Random edges of a graph in one partition, whose nodes are the rows of the buffer."""
    rng, layout = np.random.default_rng(0), graph.layout
    signatures = rng.choice(graph.signatures.rows, count)
    heads, tails = rng.integers(*(layout.starts[signatures[:, 1:].T + each] for each in (0, 1)))
    triples = np.column_stack([heads, signatures[:, 0], tails]).astype(np.int32)
    weights = rng.uniform(0.2, 2, count).astype(np.float32)
    edges = shuffled(cut(triples, weights, layout, graph.signatures, settings, rng))
    degrees = np.bincount(edges.ends.ravel(), minlength=layout.nodes).astype(np.float32)
    first_rows = {shard: shard.start for shard in layout.all_shards}
    return make_source(edges, graph, first_rows, degrees, settings, [0])
