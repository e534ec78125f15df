"""Smoothing trained vectors: each node takes on a share of its neighbours'.

With N the graph's matrix between D^-1/2 on both sides, X becomes X + strength * N (X - mean).
Each type of node has its own mean. Without the centring, what all vectors share would grow with
the degree, and turn every ranking towards popularity.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.runtime.threads import Team
from stages.train_embeddings.propagation.adjacency import Adjacency, load_adjacency, power
from stages.train_embeddings.propagation.plan import plan_products
from stages.train_embeddings.propagation.workspace import Table, open_workspace


def smooth(
    graph: Graph, raw: Model, strength: float, team: Team, memory: int, folder: Path
) -> Iterator[np.ndarray]:
    """Blocks of smoothed vectors in the order of the nodes. `folder` takes any scratch file."""
    layout = graph.layout
    plan = plan_products(layout.nodes, graph.edge_count("train"), raw.dim, 1, memory)
    with open_workspace(layout.nodes, plan, team, folder) as space:
        adjacency, table = load_adjacency(graph, space), space.new_table(raw.dim)
        for node_type in range(layout.types):
            _fill_centred(table, raw, adjacency, slice(*layout.type_range(node_type)))

        def finish(block: slice, sums: np.ndarray) -> np.ndarray:
            sums *= strength * power(adjacency.degrees[block], -0.5)
            sums += raw.read(block.start, block.stop)
            return sums

        yield from adjacency.multiply(table, space.all_rows, finish)


def _fill_centred(table: Table, raw: Model, adjacency: Adjacency, rows: slice) -> None:
    """With D^-1/2 (X - mean). A node with no edge has learned nothing, so the mean omits it."""

    def load(block: slice) -> tuple[np.ndarray, int]:
        table[block] = vectors = raw.read(block.start, block.stop)
        linked = vectors[adjacency.degrees[block][:, 0] > 0]
        return linked.sum(axis=0, dtype=np.float64), len(linked)

    total, count = np.zeros(raw.dim), 0
    for block_total, block_count in adjacency.space.map(load, rows):
        total += block_total
        count += block_count
    mean = (total / max(1, count)).astype(np.float32)

    def centre(block: slice) -> None:
        table[block] = (table[block] - mean) * power(adjacency.degrees[block], -0.5)

    adjacency.space.run(centre, rows)
