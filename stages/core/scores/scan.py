"""The one scan of candidates. A `Scorer` scores tiles, and a `Reducer` keeps what it needs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from stages.core.runtime.memory import blocks
from stages.core.runtime.threads import Team
from stages.core.scores.known import Window
from stages.core.scores.products import Products
from stages.core.scores.rank_kernels import hide_known
from stages.core.scores.scorer import Scorer

# Fewer queries would not repay the packing of the candidates for a coarse product.
_COARSE_QUERIES = 256


class Block(NamedTuple):
    """Nodes in rising order, as the scorer sees them. A list may hold all of them, or none."""

    nodes: np.ndarray
    candidates: np.ndarray
    is_offered: bool
    products: Products | None


class Tile(NamedTuple):
    """Some queries against a block. `starts` and `known` are their part of the window's."""

    scorer: Scorer
    rows: slice
    queries: np.ndarray
    block: Block
    starts: np.ndarray
    known: np.ndarray

    def scores(self) -> np.ndarray:
        """The block's rounded products, or else exact scores. A known answer has minus infinity."""
        if products := self.block.products:
            scores = products.with_queries(self.queries)
        else:
            scores = np.empty((len(self.queries), len(self.block.nodes)))
            scores[:] = self.scorer.score(self.queries[:, None], self.block.candidates)
        if len(self.known):
            hide_known(scores, self.block.nodes, self.starts, self.known)
        return scores


class Reducer(ABC):
    # The shape of a tile, which was measured.
    block_nodes = 2048
    tile_scores = 1 << 20
    # It makes lists, so it skips what cannot be offered, and a coarse first pass will do.
    keeps_only_best = False

    @abstractmethod
    def add(self, tile: Tile) -> None:
        """Blocks come in rising order. Tiles that are added at once share no query."""

    def tile_queries(self, nodes: int, threads: int) -> int:
        # Many threads take smaller tiles, so that together they hold no more than a few do.
        return max(1, self.tile_scores * 8 // max(8, threads) // nodes)


def scan(
    scorer: Scorer,
    queries: np.ndarray,
    window: Window,
    reducer: Reducer,
    team: Team,
    advance: Callable[[int], None] | None = None,
) -> None:
    """`queries` come from the scorer, and `advance` hears how many scores each block took."""
    first, stop = window.rows.start, window.rows.stop
    unread = _blocks(scorer, window, reducer)
    ready = [next(unread, None)]
    tiles: list[Tile] = []

    def work(task: int) -> None:
        # With few queries, reading the next block is most of the work.
        if task == 0:
            ready.append(next(unread, None))
        else:
            reducer.add(tiles[task - 1])

    while block := ready.pop():
        tiles.clear()
        for low, high in blocks(first, stop, reducer.tile_queries(len(block.nodes), team.size)):
            rows, starts = slice(low, high), window.starts[low - first : high - first + 1]
            tiles.append(Tile(scorer, rows, queries[rows], block, starts, window.known))
        team.run(work, 1 + len(tiles))
        if advance:
            advance((stop - first) * len(block.nodes))


def _blocks(scorer: Scorer, window: Window, reducer: Reducer) -> Iterator[Block]:
    coarse = reducer.keeps_only_best and window.rows.stop - window.rows.start >= _COARSE_QUERIES
    can_offer = scorer.can_offer(window.nodes)
    for start, stop in blocks(0, len(window.nodes), reducer.block_nodes):
        nodes = window.nodes[start:stop]
        candidates = scorer.candidates(nodes)
        for is_offered in (True,) if reducer.keeps_only_best else (True, False):
            if (own := can_offer[start:stop] == is_offered).any():
                part = slice(None) if own.all() else own
                kept = candidates[part]
                yield Block(nodes[part], kept, is_offered, scorer.products(kept, coarse))
