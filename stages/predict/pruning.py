"""Many queries' best answers, from the longest candidates first.

A product is at most that of the two lengths. So once a query has good answers, it skips each block
whose candidates are too short to beat them. The lists are exactly those of the plain scan.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from stages.core.runtime.memory import block_rows, blocks, part_rows
from stages.core.runtime.threads import Team
from stages.core.scores.function import squared_lengths
from stages.core.scores.known import Window
from stages.core.scores.products import Products
from stages.core.scores.scorer import ModelVectors
from stages.core.scores.top import Best, offer_block

_BLOCK_NODES, _TILE_QUERIES, _TASK_QUERIES = 1024, 256, 2048
# A candidate's floats are held as they were read, in order, and in bf16, in half of the memory.
_FLOAT_BYTES = 20
# Far more than the rounding of a bound, as a share of its terms.
_SLACK = 1e-3


class _Block(NamedTuple):
    """`length` is the most before the bias floats, and those lie between `least` and `most`."""

    nodes: np.ndarray
    products: Products
    length: float
    least: np.ndarray
    most: np.ndarray

    def bounds(self, lengths: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The highest score that each query can give, by its length and its own bias floats."""
        terms = np.maximum(weights * self.least, weights * self.most)
        biases = (terms + _SLACK * np.abs(terms)).sum(axis=1)
        offset = self.products.offsets.max() * (1 - _SLACK)
        return lengths * (self.length * (1 + _SLACK)) + biases + offset


def read_in_order(scorer: ModelVectors, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes' vectors, and the rows of those on offer, by falling bias and then length."""
    dim, width = scorer.model.dim, scorer.model.dim - scorer.model.bias_floats
    vectors = np.empty((len(nodes), dim), np.float32)
    for start, stop in blocks(0, len(nodes), block_rows(4 * dim)):
        vectors[start:stop] = scorer.candidates(nodes[start:stop])
    rows = np.lexsort((-squared_lengths(vectors[:, :width]), -vectors[:, width:].sum(axis=1)))
    return vectors, rows[scorer.can_offer(nodes)[rows]]


def offer_by_length(
    scorer: ModelVectors,
    queries: np.ndarray,
    window: Window,
    best: Best,
    team: Team,
    memory: int,
    advance: Callable[[int], None],
) -> None:
    """Do what `scan` does with a `Top`."""
    width = scorer.model.dim - scorer.model.bias_floats
    queries, best = queries[window.rows], best.take(window.rows)

    def offer(candidates: list[_Block], span: tuple[int, int]) -> int:
        own = slice(*span)
        lengths, weights = _lengths(queries[own, :width]), queries[own, width:].astype(float)
        for block in candidates:
            rows = own.start + np.flatnonzero(block.bounds(lengths, weights) >= best.scores[own, 0])
            for low, high in blocks(0, len(rows), _TILE_QUERIES):
                tile = rows[low:high]
                scores = block.products.with_queries(queries[tile])
                offer_block(scores, block.products, block.nodes, queries, tile, best, window)
        return len(lengths)

    tasks = list(blocks(0, len(queries), min(_TASK_QUERIES, -(-len(queries) // team.size))))
    part = part_rows(_FLOAT_BYTES * scorer.model.dim, memory)
    for start, stop in blocks(0, len(window.nodes), part):
        for count in team.map(partial(offer, _blocks(scorer, window.nodes[start:stop])), tasks):
            advance(count * (stop - start))


def _blocks(scorer: ModelVectors, nodes: np.ndarray) -> list[_Block]:
    (vectors, order), made = read_in_order(scorer, nodes), []
    for start, stop in blocks(0, len(order), _BLOCK_NODES):
        own = vectors[rows := order[start:stop]]
        floats, biases = np.hsplit(own, [scorer.model.dim - scorer.model.bias_floats])
        extremes = _lengths(floats).max(), biases.min(axis=0), biases.max(axis=0)
        made.append(_Block(nodes[rows], scorer.products(own, coarse=True), *extremes))
    return made


def _lengths(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(squared_lengths(rows.astype(float)))
