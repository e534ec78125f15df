"""Candidates that stay in memory, laid out so that a query reads little of them."""

from typing import NamedTuple

import numpy as np

from stages.core.runtime.memory import blocks
from stages.core.runtime.simd import aligned_zeros
from stages.core.scores.function import squared_lengths
from stages.core.scores.known import Window
from stages.core.scores.scorer import ModelVectors
from stages.core.scores.top import Best
from stages.predict.catalogue_kernels import (
    BLOCK_NODES,
    LENGTH,
    STAGE_FLOATS,
    offer_blocks,
    round_block,
    sort_floats,
)
from stages.predict.pruning import read_in_order

_ALL = np.zeros(0, bool)


class Catalogue(NamedTuple):
    """`vectors` has a row for each node from `first`. The rest is for blocks of `nodes`.

    Those are the nodes on offer, by falling bias and then length. `codes` and `measures` are from
    `round_block`, of the floats before the bias. `biases` has a row for each other float, and then
    one for a score's offset, which is NaN past the last node. `extremes` has the least and the most
    of those rows, and then of the lengths.
    """

    first: int
    distance: bool
    vectors: np.ndarray
    nodes: np.ndarray
    codes: np.ndarray
    measures: np.ndarray
    biases: np.ndarray
    extremes: np.ndarray

    @staticmethod
    def size_of(scorer: ModelVectors, span: range) -> int:
        return len(span) * (5 * scorer.model.dim + 24 * scorer.model.bias_floats + 128)

    @classmethod
    def read(cls, scorer: ModelVectors, span: range) -> "Catalogue":
        dim, distance = scorer.model.dim, scorer.metric == "distance"
        width = dim - scorer.model.bias_floats
        vectors, rows = read_in_order(scorer, nodes := np.arange(span.start, span.stop))
        count = -(-len(rows) // BLOCK_NODES)
        codes = aligned_zeros((count, width + -width % STAGE_FLOATS, BLOCK_NODES), np.int8)
        measures = np.zeros((count, 3, BLOCK_NODES))
        biases = np.full((count, dim - width + 1, BLOCK_NODES), np.nan)
        for block, (start, stop) in enumerate(blocks(0, len(rows), BLOCK_NODES)):
            own, places = vectors[rows[start:stop]], slice(stop - start)
            round_block(own, width, codes[block], measures[block])
            biases[block, :-1, places] = own[:, width:].T
            biases[block, -1, places] = -0.5 * squared_lengths(own.astype(float)) if distance else 0
        table = np.concatenate([biases, measures[:, [LENGTH]]], axis=1)
        extremes = np.stack([each.reduce(table, axis=2) for each in (np.fmin, np.fmax)], axis=1)
        extremes = np.ascontiguousarray(extremes)
        return cls(span.start, distance, vectors, nodes[rows], codes, measures, biases, extremes)

    def offer(self, queries: np.ndarray, window: Window, best: Best) -> int:
        """Offer a window's candidates to its queries. Returns how many codes that read."""
        is_shown = _ALL
        if len(window.nodes) < len(self.vectors):
            is_shown = np.zeros(len(self.vectors), bool)
            is_shown[window.nodes - self.first] = True
        return self.offer_all(
            queries, window.starts[:-1], window.starts[1:], window.known, best, is_shown
        )

    def offer_all(
        self,
        queries: np.ndarray,
        starts: np.ndarray,
        stops: np.ndarray,
        known: np.ndarray,
        best: Best,
        is_shown: np.ndarray = _ALL,
    ) -> int:
        """The sorted, known answers of query i are `known[starts[i]:stops[i]]`."""
        shape = len(queries), self.codes.shape[1]
        width = queries.shape[1] - self.biases.shape[1] + 1
        orders, factors = np.zeros(shape, np.int64), np.zeros(shape, np.float32)
        orders[:, :width] = (-np.abs(queries[:, :width])).argsort()
        rests = np.zeros((len(queries), shape[1] // STAGE_FLOATS + 1))
        sort_floats(queries, width, orders, factors, rests)
        asked = queries, orders, factors, rests, starts, stops, known
        scratch = np.empty(BLOCK_NODES, np.float32), np.empty((2, BLOCK_NODES))
        return offer_blocks(*self, is_shown, *asked, *best, *scratch)


class HeldVectors(ModelVectors):
    """A scorer for the scan, which takes its candidates from a catalogue."""

    def __init__(self, scorer: ModelVectors, catalogue: Catalogue) -> None:
        super().__init__(scorer.model, scorer.metric == "cosine")
        self._catalogue = catalogue

    def candidates(self, nodes: np.ndarray) -> np.ndarray:
        return self._catalogue.vectors[nodes - self._catalogue.first]
