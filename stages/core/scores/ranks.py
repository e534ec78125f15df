"""The reducer that counts the candidates which beat or tie each true answer."""

import sys

import numpy as np

from stages.core.runtime.arrays import between, find, pack
from stages.core.runtime.memory import block_rows, blocks
from stages.core.scores.queries import NOBODY
from stages.core.scores.rank_kernels import count_better
from stages.core.scores.scan import Reducer, Tile
from stages.core.scores.scorer import Scorer
from stages.core.scores.top import Top

_KNOWN_BYTES = 96


class Ranks(Reducer):
    """`counts` has a row for each answer: the better candidates, and the equal ones.

    `offered` counts only the candidates that a list can hold. A true answer is a known one, so it
    is not counted against itself.
    """

    def __init__(self, scorer: Scorer, owners: np.ndarray, answers: np.ndarray) -> None:
        """`owners` has each answer's query, in rising order."""
        self._owners, self._answers = owners, scorer.candidates(answers)
        self.counts, self.offered = np.zeros((2, len(owners), 2), np.int64)

    @staticmethod
    def of(scorer: Scorer, owners: np.ndarray, answers: np.ndarray) -> "Ranks":
        return (Ranks if scorer.is_personal else _SharedRanks)(scorer, owners, answers)

    def add(self, tile: Tile) -> None:
        own = between(self._owners, tile.rows.start, tile.rows.stop)
        counts = self._count(tile, self._owners[own] - tile.rows.start, self._answers[own])
        self.counts[own] += counts
        self.offered[own] += counts * tile.block.is_offered

    def _count(self, tile: Tile, owners: np.ndarray, answers: np.ndarray) -> np.ndarray:
        scores, counts = tile.scores(), np.zeros((len(owners), 2), np.int64)
        if products := tile.block.products:
            count_better(
                scores,
                tile.queries,
                products.candidates,
                products.offsets,
                products.lengths,
                owners,
                answers,
                products.distance,
                counts,
            )
            return counts
        truths = tile.scorer.score(tile.queries[owners], answers)
        for start, stop in blocks(0, len(owners), len(scores)):
            others, truth = scores[owners[start:stop]], truths[start:stop, None]
            counts[start:stop] = np.column_stack(
                [(others > truth).sum(1), (others == truth).sum(1)]
            )
        return counts


class _SharedRanks(Ranks):
    """Where all queries agree on the scores, a window is one tile, which takes one sort."""

    block_nodes = tile_scores = sys.maxsize

    def _count(self, tile: Tile, owners: np.ndarray, answers: np.ndarray) -> np.ndarray:
        truths = tile.scorer.score(tile.queries[owners], answers)
        scores = tile.scorer.score(NOBODY, tile.block.candidates)
        ordered = np.sort(scores)
        below, up_to = ordered.searchsorted(truths), ordered.searchsorted(truths, "right")
        counts = np.column_stack([len(scores) - up_to, up_to - below])
        for start, stop in blocks(0, len(tile.known), max(len(owners), block_rows(_KNOWN_BYTES))):
            places, is_here = find(tile.block.nodes, tile.known[start:stop])
            asking = tile.starts.searchsorted(start + np.flatnonzero(is_here), "right") - 1
            counts -= count_within(owners, truths, asking, scores[places[is_here]])
        return counts


class RanksAndTop(Reducer):
    """Ranks and lists from one pass, so that the products are made once for both."""

    def __init__(self, ranks: Ranks, top: Top) -> None:
        self._ranks, self._top = ranks, top

    def add(self, tile: Tile) -> None:
        tile = _ScoredOnce(*tile)
        self._ranks.add(tile)
        if tile.block.is_offered:
            self._top.add(tile)


class _ScoredOnce(Tile):
    # Python 3.11's `cached_property` has one lock for all tiles, so threads would take turns.
    _scores: np.ndarray | None = None

    def scores(self) -> np.ndarray:
        if self._scores is None:
            self._scores = super().scores()
        return self._scores


def count_within(
    groups: np.ndarray, scores: np.ndarray, other_groups: np.ndarray, other_scores: np.ndarray
) -> np.ndarray:
    """For each score, how many others of its group are better, and how many equal."""
    levels = np.unique(scores)
    # Odd steps are those of `scores`, and even ones lie between them.
    keys = pack(groups, 2 * levels.searchsorted(scores) + 1)
    steps = levels.searchsorted(other_scores) + levels.searchsorted(other_scores, "right")
    others = np.sort(pack(other_groups, steps))
    below, up_to, end = (others.searchsorted(at) for at in (keys, keys + 1, pack(groups + 1, 0)))
    return np.column_stack([end - up_to, up_to - below])
