"""Each node's neighbours, as compressed rows in a mapped scratch file.

Only training edges count. They link both ways, whatever their relation; repeats count once, and
a node is not its own neighbour.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.runtime.job import Progress
from stages.core.storage.spill import Scratch

# A key, its sorted copy without repeats, a flag, and the neighbour that is cut from it.
_BYTES_A_LINK = 24
_SCAN_EDGES = 1 << 18


@dataclass(frozen=True)
class Adjacency:
    starts: np.ndarray
    neighbours: np.ndarray

    @classmethod
    def build(cls, graph: Graph, scratch: Scratch, memory: int, progress: Progress) -> "Adjacency":
        """Sorts a range of nodes at a time, so the result does not depend on `memory`."""
        nodes, written = graph.layout.nodes, 0
        starts = scratch.reserve((nodes + 1,), np.dtype(np.int64))
        neighbours = scratch.reserve((2 * graph.edge_count("train"),), np.dtype(np.int32))
        for low, high, most in _ranges(graph, max(_SCAN_EDGES, memory // _BYTES_A_LINK)):
            keys = _sorted_links(graph, low, high, most)
            firsts = keys.searchsorted(np.arange(low, high + 1, dtype=np.int64) << 32)
            scratch.write(starts, written + firsts, low)
            scratch.write(neighbours, keys.astype(np.int32), written)
            written += len(keys)
            progress.advance("linking neighbours", high, nodes, "nodes")
        return cls(scratch.mapped(starts), scratch.mapped(neighbours._replace(rows=written)))

    def degrees(self, nodes: np.ndarray) -> np.ndarray:
        return self.starts[nodes + 1] - self.starts[nodes]


def _ranges(graph: Graph, links: int) -> Iterator[tuple[int, int, int]]:
    """(first node, end, a bound on their links). A node weighs as one link more than it has."""
    low, nodes = 0, graph.layout.nodes
    while low < nodes:
        costs = graph.degrees(low, min(nodes, low + links)).astype(np.int64)
        costs += 1
        np.cumsum(costs, out=costs)
        count = max(1, int(costs.searchsorted(links, "right")))
        most = int(costs[count - 1])
        del costs
        yield low, low + count, most
        low += count


def _sorted_links(graph: Graph, low: int, high: int, most: int) -> np.ndarray:
    """node * 2^32 + neighbour, for a range of nodes."""
    layout, (firsts, sizes) = graph.layout, graph.buckets("train")
    touched = (layout.bounds[:, :-1] < high) & (layout.bounds[:, 1:] > low)
    wanted = touched[0][:, None] | touched[layout.tail_side]
    keys, count = np.empty(most, np.int64), 0
    for edges in graph.scan("train", firsts[wanted], sizes[wanted], _SCAN_EDGES):
        heads, tails = edges[:, 0], edges[:, 2]
        for own, other in ((heads, tails), (tails, heads)):
            rows = np.flatnonzero((own >= low) & (own < high) & (own != other))
            keys[count : count + len(rows)] = own[rows].astype(np.int64) << 32 | other[rows]
            count += len(rows)
    keys = keys[:count]
    keys.sort()
    return keys[np.append(True, keys[1:] != keys[:-1])] if count else keys
