"""Which nodes a pass over all edges can teach anything."""

import numpy as np

from stages.core.graph.graph import Graph

_BLOCK = 1 << 18


def nodes_with_an_edge(graph: Graph) -> np.ndarray:
    nodes = graph.layout.nodes
    starts = range(0, nodes, _BLOCK)
    return np.concatenate([graph.degrees(at, min(at + _BLOCK, nodes)) > 0 for at in starts])


def linked_nodes(graph: Graph) -> np.ndarray:
    """Whether each node is an end of a training edge whose weight is above 0."""
    if "weights" not in graph.artifact.files:
        return nodes_with_an_edge(graph)
    return weighted_degrees(graph) > 0


def weighted_degrees(graph: Graph) -> np.ndarray:
    """The weight of the training edges at each node."""
    degrees = np.zeros(graph.layout.nodes, np.float32)
    for span in graph.spans("train", _BLOCK):
        weights = graph.read_weights(*span).astype(np.float32, copy=False)
        for ends in graph.read_edges("train", *span).T[::2]:
            np.add.at(degrees, ends, weights)
    return degrees
