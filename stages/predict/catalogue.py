"""Candidates that stay in memory, laid out so that a query reads few of them.

Two upper bounds rule a candidate out. The first needs only its length and its bias. Candidates lie
longest first, so it mostly rules out whole blocks. The second is the product with a copy in 8 bits,
plus all that rounding can have changed. The rest are scored in float64, as the scan scores them.
"""

from typing import NamedTuple

import numpy as np

from stages.core.runtime.jit import inner, lean_kernel, prefetch, shaped
from stages.core.runtime.memory import block_rows, blocks
from stages.core.runtime.simd import CACHE_LINE, aligned_zeros
from stages.core.scores.known import Window
from stages.core.scores.rank_kernels import exact_score
from stages.core.scores.scorer import ModelVectors
from stages.core.scores.top import Best
from stages.core.scores.top_kernels import offer
from stages.core.scores.whole_product import STRIDE, whole_product

_BLOCK_NODES = 256
# The rows between the one that is fetched and the one that is read.
_AHEAD = 4
# Far more than the rounding of any sum in float64, as a share of its terms.
_SLACK = 1e-9
_ALL = np.zeros(0, bool)
_LENGTH, _STEP, _ERROR = range(3)


class Catalogue(NamedTuple):
    """`vectors` has a row for each node from `first`. The rest is for the `nodes` on offer.

    `codes` and `measures` are from `_round`, of the floats before the bias. `biases` has a row for
    each other float, and then one for a score's offset. `extremes` has each block's least and most
    of those, and then of the lengths.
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
        return len(span) * (5 * scorer.model.dim + 8 * scorer.model.bias_floats + 128)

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
        codes = aligned_zeros((len(rows), width + -width % STRIDE), np.int8)
        measures = np.empty((3, len(rows)))
        biases = np.zeros((dim - width + 1, len(rows)))
        for start, stop in blocks(0, len(rows), step):
            block = vectors[rows[start:stop]]
            _round(block, width, 127, codes[start:stop], measures[:, start:stop])
            biases[:-1, start:stop] = block[:, width:].T
            if distance:
                biases[-1, start:stop] = -0.5 * np.square(block, dtype=np.float64).sum(axis=1)
        starts, table = np.arange(0, len(rows), _BLOCK_NODES), np.c_[biases.T, measures[_LENGTH]]
        extremes = np.stack([each.reduceat(table, starts) for each in (np.minimum, np.maximum)], 1)
        extremes = np.ascontiguousarray(extremes)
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
        count, width = len(queries), queries.shape[1] - len(self.biases) + 1
        codes, measures = np.zeros((count, self.codes.shape[1]), np.int16), np.empty((3, count))
        # The sum of products must fit in 32 bits.
        _round(queries, width, min(2**15 - 1, 2**24 // max(1, width)), codes, measures)
        scratch = (np.empty(_BLOCK_NODES, each) for each in (np.float64, np.uint32, np.int32))
        return _offer_all(
            *self, is_shown, queries, codes, measures, starts, stops, known, *best, *scratch
        )


class HeldVectors(ModelVectors):
    """A scorer for the scan, which takes its candidates from a catalogue."""

    def __init__(self, scorer: ModelVectors, catalogue: Catalogue) -> None:
        super().__init__(scorer.model, scorer.metric == "cosine")
        self._catalogue = catalogue

    def candidates(self, nodes: np.ndarray) -> np.ndarray:
        return self._catalogue.vectors[nodes - self._catalogue.first]


@lean_kernel
def _round(
    vectors: np.ndarray, width: int, most: int, codes: np.ndarray, measures: np.ndarray
) -> None:
    """Write the first `width` floats of each row as whole steps, at most `most` of them.

    A row's measures are the length of those floats, its step, and the length of its error.
    """
    for i in range(len(vectors)):
        row, largest, square, error = vectors[i], 1e-300, 0.0, 0.0
        for k in range(width):
            largest = max(largest, abs(np.float64(row[k])))
        step = largest / most
        for k in range(width):
            value = np.float64(row[k])
            code = np.rint(value / step)
            codes[i, k] = code
            square += value * value
            error += (value - code * step) ** 2
        length = np.sqrt(square) * (1 + _SLACK)
        measures[_LENGTH, i], measures[_STEP, i] = length, step
        measures[_ERROR, i] = np.sqrt(error) + _SLACK * length


@inner
def _above(term: float) -> float:
    return term + _SLACK * abs(term)


@inner
def _block_bound(weights: np.ndarray, length: float, least: np.ndarray, most: np.ndarray) -> float:
    total = length * most[-1] + _above(most[-2])
    for k in range(len(weights)):
        total += _above(max(weights[k] * least[k], weights[k] * most[k]))
    return total


@inner
def _add_biases(weights: np.ndarray, biases: np.ndarray, start: int, sums: np.ndarray) -> None:
    """The most that the offset and the biases give each candidate from `start`."""
    column = biases[-1][start:]
    for j in range(len(sums)):
        sums[j] = _above(column[j])
    for k in range(len(weights)):
        column, weight = biases[k][start:], np.float64(weights[k])
        for j in range(len(sums)):
            sums[j] += _above(weight * column[j])


@inner
def _multiply(query: np.ndarray, codes: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    flat, size = shaped(codes, (codes.size,)), codes.shape[1]
    for place in range(len(rows) + _AHEAD):
        if place < len(rows):
            for line in range(size // CACHE_LINE):
                prefetch(flat, rows[place] * size + line * CACHE_LINE)
        if place >= _AHEAD:
            out[place - _AHEAD] = whole_product(query, codes[rows[place - _AHEAD]])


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
    sums: np.ndarray,
    rows: np.ndarray,
    products: np.ndarray,
) -> int:
    """All queries take a block in turn, so that it is fetched from memory once.

    The last three arrays are scratch, with a place for each node of a block.
    """
    width, total = queries.shape[1] - len(biases) + 1, 0
    for block in range(len(extremes)):
        start, least, most = block * _BLOCK_NODES, extremes[block, 0], extremes[block, 1]
        stop = min(start + _BLOCK_NODES, len(nodes))
        lengths, errors = measures[_LENGTH][start:stop], measures[_ERROR][start:stop]
        steps = measures[_STEP][start:stop]
        for i in range(len(queries)):
            query, scores, length = queries[i], best_scores[i], query_measures[_LENGTH, i]
            floor = scores[0]
            if _block_bound(query[width:], length, least, most) < floor:
                continue
            _add_biases(query[width:], biases, start, sums[: len(lengths)])
            count = 0
            for j in range(len(lengths)):
                rows[count] = j
                is_open = length * lengths[j] + sums[j] >= floor
                if len(is_shown):
                    is_open &= is_shown[nodes[start + j] - first]
                count += is_open
            _multiply(query_codes[i], codes[start:stop], rows[:count], products)
            total += count
            step, error = query_measures[_STEP, i], query_measures[_ERROR, i]
            for place in range(count):
                j = rows[place]
                doubt = length * errors[j] + error * (lengths[j] + errors[j])
                if products[place] * step * steps[j] + doubt + sums[j] >= floor:
                    node, hidden = nodes[start + j], known[starts[i] : stops[i]]
                    at = np.searchsorted(hidden, node)
                    if at == len(hidden) or hidden[at] != node:
                        score = exact_score(query, vectors[node - first], distance)
                        offer(scores, best_nodes[i], score, node)
                        floor = scores[0]
    return total
