"""Which nodes are hubs: those with the most edges, which training holds in memory throughout."""

from collections.abc import Iterator

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.runtime.memory import block_rows, blocks

# At most one node in so many is a hub.
NODES_PER_HUB = 8
# A hub has so many times its type's mean degree, so a graph of even degrees has none.
_LEAST_RATIO = 1.5
# Higher degrees count as this one.
_TOP_DEGREE = 1 << 20


def choose_hubs(graph: Graph, most: int, whole_size: int = 0) -> np.ndarray:
    """Up to `most` nodes, in order. Nodes of one degree are all hubs, or none is.

    A type of up to `whole_size` nodes has none.
    """
    chosen = [np.zeros(0, np.int32)]
    if not most:
        return chosen[0]
    counts = np.zeros(_TOP_DEGREE + 2, np.int64)
    for _, degrees in _candidates(graph, whole_size):
        np.add.at(counts, degrees, 1)
    least = np.argmax(counts[::-1].cumsum()[::-1] <= most)
    chosen += [nodes[degrees >= least] for nodes, degrees in _candidates(graph, whole_size)]
    return np.concatenate(chosen, dtype=np.int32)


def _candidates(graph: Graph, whole_size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of nodes and their degrees."""
    layout = graph.layout
    for node_type in layout.partitioned:
        if (size := layout.sizes[node_type]) <= whole_size:
            continue
        usual = graph.type_degrees[node_type] / size
        for start, stop in blocks(*layout.type_range(node_type), block_rows(16)):
            degrees = graph.degrees(start, stop)
            rows = np.flatnonzero(degrees > _LEAST_RATIO * usual)
            yield start + rows, np.minimum(degrees[rows], _TOP_DEGREE)
