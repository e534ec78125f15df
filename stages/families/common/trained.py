"""Which nodes a pass over all edges can teach anything."""

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.runtime.memory import block_rows, blocks


def nodes_with_an_edge(graph: Graph) -> np.ndarray:
    spans = blocks(0, graph.layout.nodes, block_rows(8))
    return np.concatenate([graph.degrees(*span) > 0 for span in spans])


def linked_nodes(graph: Graph) -> np.ndarray:
    """Whether each node is an end of a training edge whose weight is above 0."""
    if "weights" not in graph.artifact.files:
        return nodes_with_an_edge(graph)
    return weighted_degrees(graph) > 0


def weighted_degrees(graph: Graph) -> np.ndarray:
    """The weight of the training edges at each node."""
    degrees = np.zeros(graph.layout.nodes, np.float32)
    for span in blocks(0, graph.edge_count("train"), block_rows(16)):
        given = graph.given_weights("train", *span)
        weights = np.float32(1) if given is None else given / graph.artifact.meta["mean_weight"]
        for ends in graph.edges("train", *span).T[::2]:
            np.add.at(degrees, ends, weights)
    return degrees
