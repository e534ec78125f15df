"""The reducer that keeps each query's best candidates."""

from typing import NamedTuple

import numpy as np

from stages.core.scores.function import squared_lengths
from stages.core.scores.scan import Reducer, Tile
from stages.core.scores.top_kernels import offer_products

_BLOCK_BYTES = 2 << 20
_MOST_BLOCK_NODES = 4096


class Best(NamedTuple):
    """A row for each query. A place with no answer has the score minus infinity."""

    scores: np.ndarray
    nodes: np.ndarray

    @classmethod
    def empty(cls, queries: int, top: int) -> "Best":
        return cls(np.full((queries, top), -np.inf), np.zeros((queries, top), np.int64))

    def take(self, rows: np.ndarray | slice) -> "Best":
        return Best(self.scores[rows], self.nodes[rows])

    def put(self, rows: np.ndarray | slice, other: "Best") -> None:
        self.scores[rows], self.nodes[rows] = other

    def in_order(self, top: int | None = None) -> "Best":
        """Best first. Of two nodes that tie, the lower comes first."""
        order = np.lexsort((self.nodes, -self.scores))[:, :top]
        places = np.arange(len(order))[:, None], order
        return Best(self.scores[places], self.nodes[places])


class Top(Reducer):
    """`best` has each query's answers in no order."""

    tile_scores = 1 << 19
    keeps_only_best = True

    def __init__(self, queries: np.ndarray, top: int) -> None:
        self.best = Best.empty(len(queries), top)
        self.block_nodes = max(1, min(_MOST_BLOCK_NODES, _BLOCK_BYTES // queries[0].nbytes))

    def add(self, tile: Tile) -> None:
        best, block, scores = self.best.take(tile.rows), tile.block, tile.scores()
        if products := block.products:
            lengths = np.sqrt(squared_lengths(tile.queries))
            largest = products.lengths.max() * lengths - products.offsets.min()
            offer_products(
                scores,
                largest * np.float32(products.rounding),
                products.offsets,
                tile.queries,
                block.candidates,
                block.nodes,
                products.distance,
                *best,
            )
        else:
            nodes = np.broadcast_to(block.nodes, scores.shape)
            both = Best(np.hstack([best.scores, scores]), np.hstack([best.nodes, nodes]))
            self.best.put(tile.rows, both.in_order(best.nodes.shape[1]))
