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
        links = max(_SCAN_EDGES, memory // _BYTES_A_LINK)
        for low, high, most in _ranges(graph, links):
            if most > links:
                scratch.write(starts, np.array([written], np.int64), low)
                for part in _neighbours_of_hub(graph, low, links):
                    scratch.write(neighbours, part, written)
                    written += len(part)
                scratch.write(starts, np.array([written], np.int64), high)
            else:
                keys = _sorted_links(graph, low, high, most)
                firsts = keys.searchsorted(np.arange(low, high + 1, dtype=np.int64) << 32)
                scratch.write(starts, written + firsts, low)
                scratch.write(neighbours, keys.astype(np.int32), written)
                written += len(keys)
                del keys, firsts
            progress.advance("linking neighbours", high, nodes, "nodes")
        return cls(scratch.mapped(starts), scratch.mapped(neighbours._replace(rows=written)))

    def degrees(self, nodes: np.ndarray) -> np.ndarray:
        return self.starts[nodes + 1] - self.starts[nodes]

    def linked_nodes(self, scratch: Scratch) -> np.ndarray:
        """Those with a neighbour, mapped like the rest."""
        stored, count = scratch.reserve((len(self.starts),), np.dtype(np.int32)), 0
        for first in range(0, len(self.starts), _SCAN_EDGES):
            found = first + np.flatnonzero(np.diff(self.starts[first : first + _SCAN_EDGES + 1]))
            scratch.write(stored, found.astype(np.int32), count)
            count += len(found)
        return scratch.mapped(stored._replace(rows=count))


def _ranges(graph: Graph, links: int) -> Iterator[tuple[int, int, int]]:
    """(first node, end, a bound on their links), where only a lone hub passes `links`.

    A node weighs as one link more than it has.
    """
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


def _links(graph: Graph, low: int, high: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of (nodes, a neighbour of each) for a range of nodes, with repeats."""
    layout, (firsts, sizes) = graph.layout, graph.buckets("train")
    touched = layout.partitions_touching(low, high)
    wanted = touched[:, None] | touched
    for edges in graph.scan("train", firsts[wanted], sizes[wanted], _SCAN_EDGES):
        heads, tails = edges[:, 0], edges[:, 2]
        for own, other in ((heads, tails), (tails, heads)):
            rows = np.flatnonzero((own >= low) & (own < high) & (own != other))
            yield own[rows], other[rows]


def _sorted_links(graph: Graph, low: int, high: int, most: int) -> np.ndarray:
    """node * 2^32 + neighbour, for a range of nodes."""
    keys, count = np.empty(most, np.int64), 0
    for own, other in _links(graph, low, high):
        keys[count : count + len(own)] = own.astype(np.int64) << 32 | other
        count += len(own)
    keys = keys[:count]
    keys.sort()
    return keys[np.append(True, keys[1:] != keys[:-1])] if count else keys


def _neighbours_of_hub(graph: Graph, hub: int, links: int) -> Iterator[np.ndarray]:
    """In order, for a node with too many links to sort: each pass flags a window of the nodes."""
    nodes, window = graph.layout.nodes, links * _BYTES_A_LINK // 2
    for first in range(0, nodes, window):
        is_linked = np.zeros(min(window, nodes - first), bool)
        for _, others in _links(graph, hub, hub + 1):
            is_linked[others[(others >= first) & (others < first + len(is_linked))] - first] = True
        for start in range(0, len(is_linked), _SCAN_EDGES):
            found = np.flatnonzero(is_linked[start : start + _SCAN_EDGES])
            yield (first + start + found).astype(np.int32)
