"""The lists that neighbours are drawn from: the adjacency without repeats and self-loops.

Only training edges count. They link both ways, whatever their relation.
"""

from dataclasses import dataclass

import numpy as np

from stages.core.graph.adjacency import BLOCK_ROWS, Adjacency
from stages.core.graph.graph import Graph
from stages.core.runtime.job import Job
from stages.core.runtime.memory import blocks
from stages.core.storage.spill import Scratch


@dataclass(frozen=True)
class NeighbourLists:
    """Arrays in a mapped scratch file. `linked` are the nodes that have a neighbour."""

    starts: np.ndarray
    neighbours: np.ndarray
    linked: np.ndarray

    @classmethod
    def of(cls, graph: Graph, scratch: Scratch, job: Job) -> "NeighbourLists":
        adjacency, count = Adjacency.of(graph, "train", job), graph.layout.nodes
        starts = scratch.reserve((count + 1,), np.dtype(np.int64))
        lists = scratch.reserve((adjacency.size,), np.dtype(np.int32))
        linked = scratch.reserve((count,), np.dtype(np.int32))
        links = linked_count = 0
        for low, high in blocks(0, count, BLOCK_ROWS):
            nodes = np.arange(low, high, dtype=np.int32)
            bounds, first = np.zeros(len(nodes) + 1, np.int64), links
            for owners, neighbours in adjacency.neighbours(nodes):
                scratch.write(lists, neighbours, links)
                links += len(neighbours)
                bounds += np.bincount(owners - (low - 1), minlength=len(bounds))
            scratch.write(starts, first + bounds.cumsum(), low)
            scratch.write(linked, nodes[bounds[1:] > 0], linked_count)
            linked_count += int(np.count_nonzero(bounds))
            job.progress.advance("linking neighbours", high, count, "nodes")
        filled = starts, lists._replace(rows=links), linked._replace(rows=linked_count)
        return cls(*map(scratch.mapped, filled))

    def degrees(self, nodes: np.ndarray) -> np.ndarray:
        return self.starts[nodes + 1] - self.starts[nodes]
