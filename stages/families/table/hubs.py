"""The hubs of a run. They have rows of their own, so an edge needs only its other ends' partitions.

That spreads a hub's edges over the epoch, where they would come in bursts. A GRAPH's buckets know
nothing of hubs, so each is read once for each kind of edge, and the other kinds are dropped.
"""

from typing import NamedTuple

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.layout import Shard
from stages.core.planning.hubs import choose_hubs
from stages.core.runtime.jit import inner, lean_kernel
from stages.families.table.settings import Settings

# An edge's kind is the sum of these.
HEAD_IS_HUB, TAIL_IS_HUB = 1, 2
NOT_A_HUB = -1
_SPAN_BITS = 6


class HubShard(Shard):
    """The hubs' rows, which are stored and held as those of a resident type are."""

    def key(self, content: str) -> str:
        return f"hub-{content}"


class Hubs(NamedTuple):
    """`bits` marks the sorted `nodes`, and `firsts` has the first of them in each span of nodes."""

    nodes: np.ndarray
    bits: np.ndarray
    firsts: np.ndarray

    @classmethod
    def of(cls, graph: Graph, settings: Settings) -> "Hubs":
        return cls.from_nodes(choose_hubs(graph, settings.hubs, settings.negatives), graph)

    @classmethod
    def from_nodes(cls, nodes: np.ndarray, graph: Graph) -> "Hubs":
        count = graph.layout.nodes if len(nodes) else 0
        bits = np.zeros(-(-count // 8), np.uint8)
        np.bitwise_or.at(bits, nodes // 8, (1 << nodes % 8).astype(np.uint8))
        spans = np.arange(0, count, 1 << _SPAN_BITS, dtype=np.int32)
        return cls(nodes, bits, nodes.searchsorted(spans).astype(np.int32))

    @property
    def shard(self) -> Shard:
        return HubShard(-1, 0, 0, len(self.nodes))


@inner
def _is_hub(hubs: Hubs, node: int) -> int:
    return hubs.bits[node >> 3] >> (node & 7) & 1


@inner
def place_of(hubs: Hubs, node: int) -> int:
    if not len(hubs.nodes) or not _is_hub(hubs, node):
        return NOT_A_HUB
    place = hubs.firsts[node >> _SPAN_BITS]
    while hubs.nodes[place] != node:
        place += 1
    return place


@lean_kernel
def keep_kinds(
    hubs: Hubs, sizes: np.ndarray, kinds: np.ndarray, edges: np.ndarray, weights: np.ndarray
) -> int:
    """Move the edges that are of their slice's kind to the front, and count them."""
    start = kept = 0
    for at in range(len(sizes)):
        for row in range(start, start + sizes[at]):
            head, tail = edges[row, 0], edges[row, 2]
            edges[kept, 0], edges[kept, 1], edges[kept, 2] = head, edges[row, 1], tail
            weights[kept] = weights[row]
            kind = HEAD_IS_HUB * _is_hub(hubs, head) + TAIL_IS_HUB * _is_hub(hubs, tail)
            kept += kind == kinds[at]
        start += sizes[at]
    return kept
