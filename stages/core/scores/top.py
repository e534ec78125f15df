"""The reducer that keeps each query's best candidates."""

from typing import NamedTuple

import numpy as np

from stages.core.scores.function import squared_lengths
from stages.core.scores.known import Window
from stages.core.scores.products import Products
from stages.core.scores.scan import Reducer, Tile
from stages.core.scores.top_kernels import offer_products

_BLOCK_BYTES = 2 << 20
_MOST_BLOCK_NODES = 4096
_NOTHING_KNOWN = Window.of(slice(0, 0), np.zeros(0, np.int64))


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

    def joined(self, *others: "Best") -> "Best":
        """The best of these and of other nodes, in order and as many as these."""
        return Best(*map(np.hstack, zip(self, *others, strict=True))).in_order(self.nodes.shape[1])

    def in_order(self, top: int | None = None) -> "Best":
        """Best first. Of two nodes that tie, the lower comes first."""
        order = np.lexsort((self.nodes, -self.scores))[:, :top]
        places = np.arange(len(order))[:, None], order
        return Best(self.scores[places], self.nodes[places])


def offer_block(
    scores: np.ndarray,
    products: Products,
    nodes: np.ndarray,
    queries: np.ndarray,
    rows: np.ndarray,
    best: Best,
    window: Window = _NOTHING_KNOWN,
) -> None:
    """Offer candidates in any order to some `rows` of the queries, given their rounded `scores`."""
    lengths = np.sqrt(squared_lengths(queries[rows]))
    largest = products.lengths.max() * lengths - products.offsets.min()
    # Never 0, so that a tie is looked at.
    errors = largest * np.float32(products.rounding) + np.finfo(np.float32).tiny
    candidates = products.offsets, products.candidates, nodes, products.distance
    offer_products(scores, errors, *candidates, queries, rows, window.starts, window.known, *best)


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
            offer_block(scores, products, block.nodes, tile.queries, np.arange(len(scores)), best)
        else:
            nodes = np.broadcast_to(block.nodes, scores.shape)
            self.best.put(tile.rows, best.joined(Best(scores, nodes)))
