"""Candidates that stay in memory, laid out so that a query reads few of them.

Two upper bounds rule a candidate out. The first needs only its length and its bias. Candidates lie
longest first, so it mostly rules out whole blocks. The second is the product with a copy in 8 bits,
plus all that rounding can have changed. The rest are scored in float64, as the scan scores them.
"""

from typing import NamedTuple

import numpy as np

from stages.core.runtime.jit import inner, lean_kernel
from stages.core.runtime.memory import block_rows, blocks
from stages.core.scores.known import Window
from stages.core.scores.rank_kernels import exact_score
from stages.core.scores.scorer import ModelVectors
from stages.core.scores.top import Best
from stages.core.scores.top_kernels import offer

_BLOCK_NODES = 64
# Far more than the rounding of any sum in float64, as a share of its terms.
_SLACK = 1e-9
_ALL = np.zeros(0, bool)
_LENGTH, _STEP, _ERROR = range(3)


class Catalogue(NamedTuple):
    """`vectors` has a row for each node from `first`. The rest is for the `nodes` on offer.

    `codes` and `measures` are from `_round`, of the floats before the bias. `biases` has the other
    floats and then a score's offset. `extremes` has each block's least and most of those, and then
    of the lengths.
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
        return len(span) * (5 * scorer.model.dim + 8 * scorer.model.bias_floats + 64)

    @classmethod
    def read(cls, scorer: ModelVectors, span: range) -> "Catalogue":
        dim, distance = scorer.model.dim, scorer.metric == "distance"
        width, step = dim - scorer.model.bias_floats, block_rows(4 * dim)
        vectors, nodes = np.empty((len(span), dim), np.float32), np.arange(span.start, span.stop)
        for start, stop in blocks(0, len(span), step):
            vectors[start:stop] = scorer.candidates(nodes[start:stop])
        squares = np.einsum("ij,ij->i", vectors[:, :width], vectors[:, :width])
        rows = (-squares).argsort()
        rows = rows[scorer.can_offer(nodes)[rows]]
        codes, measures = np.empty((len(rows), width), np.int8), np.empty((len(rows), 3))
        biases = np.zeros((len(rows), dim - width + 1))
        for start, stop in blocks(0, len(rows), step):
            block = vectors[rows[start:stop]]
            _round(block, 127, codes[start:stop], measures[start:stop])
            biases[start:stop, :-1] = block[:, width:]
            if distance:
                biases[start:stop, -1] = -0.5 * np.square(block, dtype=np.float64).sum(axis=1)
        starts, table = np.arange(0, len(rows), _BLOCK_NODES), np.c_[biases, measures[:, _LENGTH]]
        extremes = np.stack([each.reduceat(table, starts) for each in (np.minimum, np.maximum)], 1)
        return cls(span.start, distance, vectors, nodes[rows], codes, measures, biases, extremes)

    def offer(self, queries: np.ndarray, window: Window, best: Best) -> int:
        """Offer a window's candidates to its queries. Returns how many products that took."""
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
        count, width = len(queries), self.codes.shape[1]
        codes, measures = np.empty((count, width), np.int16), np.empty((count, 3))
        # The sum of products must fit in 32 bits.
        _round(queries, min(2**15 - 1, 2**24 // max(1, width)), codes, measures)
        return _offer_all(*self, is_shown, queries, codes, measures, starts, stops, known, *best)


class HeldVectors(ModelVectors):
    """A scorer for the scan, which takes its candidates from a catalogue."""

    def __init__(self, scorer: ModelVectors, catalogue: Catalogue) -> None:
        super().__init__(scorer.model, scorer.metric == "cosine")
        self._catalogue = catalogue

    def candidates(self, nodes: np.ndarray) -> np.ndarray:
        return self._catalogue.vectors[nodes - self._catalogue.first]


@lean_kernel
def _round(vectors: np.ndarray, most: int, codes: np.ndarray, measures: np.ndarray) -> None:
    """Write the first floats of each row as whole steps, at most `most` of them.

    A row's measures are the length of those floats, its step, and the length of its error.
    """
    for i in range(len(vectors)):
        row, largest, square, error = vectors[i], 1e-300, 0.0, 0.0
        for k in range(codes.shape[1]):
            largest = max(largest, abs(np.float64(row[k])))
        step = largest / most
        for k in range(codes.shape[1]):
            value = np.float64(row[k])
            code = np.rint(value / step)
            codes[i, k] = code
            square += value * value
            error += (value - code * step) ** 2
        length = np.sqrt(square) * (1 + _SLACK)
        measures[i, _LENGTH], measures[i, _STEP] = length, step
        measures[i, _ERROR] = np.sqrt(error) + _SLACK * length


@inner
def _whole_product(query: np.ndarray, candidate: np.ndarray) -> np.int32:
    total = np.int32(0)
    for k in range(len(candidate)):
        total = np.int32(total + np.int32(query[k]) * np.int32(candidate[k]))
    return total


@inner
def _most_bias(query: np.ndarray, least: np.ndarray, most: np.ndarray, floats: int) -> float:
    """The most that biases between two rows can add to a query's score."""
    total = most[floats] + _SLACK * abs(most[floats])
    for k in range(floats):
        weight = np.float64(query[len(query) - floats + k])
        term = max(weight * least[k], weight * most[k])
        total += term + _SLACK * abs(term)
    return total


@lean_kernel
def _offer_all(
    first: int,
    distance: bool,
    vectors: np.ndarray,
    nodes: np.ndarray,
    codes: np.ndarray,
    measures: np.ndarray,
    biases: np.ndarray,
    extremes: np.ndarray,
    is_shown: np.ndarray,
    queries: np.ndarray,
    query_codes: np.ndarray,
    query_measures: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    known: np.ndarray,
    best_scores: np.ndarray,
    best_nodes: np.ndarray,
) -> int:
    """All queries take a block in turn, so that it is fetched from memory once."""
    floats, products = biases.shape[1] - 1, 0
    for block in range(len(extremes)):
        least, most = extremes[block, 0], extremes[block, 1]
        for i in range(len(queries)):
            query, scores, own = queries[i], best_scores[i], query_measures[i]
            if own[_LENGTH] * most[-1] + _most_bias(query, least, most, floats) < scores[0]:
                continue
            for j in range(block * _BLOCK_NODES, min((block + 1) * _BLOCK_NODES, len(nodes))):
                length, error = measures[j, _LENGTH], measures[j, _ERROR]
                bias = _most_bias(query, biases[j], biases[j], floats)
                if own[_LENGTH] * length + bias < scores[0]:
                    continue
                if len(is_shown) and not is_shown[nodes[j] - first]:
                    continue
                products += 1
                rounded = _whole_product(query_codes[i], codes[j]) * own[_STEP] * measures[j, _STEP]
                doubt = own[_LENGTH] * error + own[_ERROR] * (length + error)
                if rounded + doubt + bias < scores[0]:
                    continue
                hidden = known[starts[i] : stops[i]]
                place = np.searchsorted(hidden, nodes[j])
                if place == len(hidden) or hidden[place] != nodes[j]:
                    score = exact_score(query, vectors[nodes[j] - first], distance)
                    offer(scores, best_nodes[i], score, nodes[j])
    return products
