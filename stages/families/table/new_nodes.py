"""A new row of a table model: the one that best predicts its neighbours, with all else frozen."""

from functools import cache
from typing import NamedTuple

import numpy as np

from stages.core.graph.model import Model
from stages.core.runtime.arrays import find, owners_of, run_starts
from stages.core.scores.centres import type_centres
from stages.core.scores.function import ScoreFunction, score_of
from stages.families.common.new_nodes.links import Links, sum_runs
from stages.families.common.new_nodes.sample import degrees_of, draw_sample
from stages.families.table.lbfgs import minimise

STEPS = 10
# With this share of the model's N3, new nodes rank about as high among answers as trained ones.
N3_SHARE = 0.5
_QUERIES_AT_ONCE = 64
# Below this, an exponential counts for nothing, and subnormal floats would slow the products.
_LEAST_EXPONENT = -60


class Negatives(NamedTuple):
    """A sample of one type. Its `offsets` are added to the scores, so that it stands for all."""

    nodes: np.ndarray
    vectors: np.ndarray
    offsets: np.ndarray
    mean: np.ndarray


class TableFit:
    def __init__(self, model: Model) -> None:
        self._model, self._score = model, score_of(model)
        self._operands = self._score.relation.operands(model.relation_vectors)
        self._settings = model.artifact.meta["settings"]
        centring = self._settings.get("type_spread", 0), self._settings.get("centre_seed")
        self._centres = type_centres(model.types.names, model.dim, *centring)
        self._content = "raw" if self._settings["smooth"] else "vectors"
        self._negatives = cache(self._read_negatives)

    def prepare(self, types: list[int]) -> None:
        for node_type in types:
            self._negatives(node_type)

    def vectors(self, links: Links) -> np.ndarray:
        model, score = self._model, self._score
        neighbours = model.take(links.neighbours, self._content)
        types = model.layout.type_of(links.neighbours)
        negatives = {each: self._negatives(each) for each in np.unique(types).tolist()}
        # What each neighbour looks for, when it follows the relation back.
        backward = (links.relations + model.reverse_offset) % len(self._operands)
        start = links.sums(_queries(score, neighbours, self._operands, backward)) / links.degrees
        n3 = N3_SHARE * self._settings["n3"]
        centres = self._centres[links.owner_types[run_starts(links.owners)]]
        loss = _Loss(score, self._operands, links, neighbours, types, negatives, start, centres, n3)
        vectors = minimise(loss, start, STEPS)
        if strength := self._settings["smooth"]:
            for node_type, sample in negatives.items():
                neighbours[types == node_type] -= sample.mean
            neighbours /= np.sqrt(degrees_of(model, links.neighbours))
            vectors += strength * links.sums(neighbours) / np.sqrt(links.degrees)
        return vectors

    def _read_negatives(self, node_type: int) -> Negatives:
        sample = draw_sample(self._model, node_type)
        vectors = self._model.take(sample.nodes, self._content)
        offsets = np.log(sample.weights) + self._score.candidate_offsets(vectors)
        # An untrained node is a negative, as in training, but smoothing's mean leaves it out.
        weights = sample.weights * self._model.trained(sample.nodes)
        return Negatives(sample.nodes, vectors, offsets, weights @ vectors / max(1, weights.sum()))


class _Loss:
    """For each owner: the mean softmax loss of its links, N3, and a pull towards the start.

    The pull weighs as one link. Without it, a node with few links could score them ever higher by
    moving ever further out. The links of one owner, relation and type of neighbour share a query.
    """

    def __init__(
        self,
        score: ScoreFunction,
        operands: np.ndarray,
        links: Links,
        neighbours: np.ndarray,
        types: np.ndarray,
        negatives: dict[int, Negatives],
        start: np.ndarray,
        centres: np.ndarray,
        n3: float,
    ) -> None:
        self._centres = centres
        self._score, self._start, self._n3, self._degrees = score, start, n3, links.degrees
        self._neighbours, self._offsets = neighbours, score.candidate_offsets(neighbours)
        self._shares = links.weights / self._degrees[links.owners, 0]
        self._firsts = firsts = run_starts(links.owners, links.relations, types)
        self._query_of = owners_of(np.append(firsts, len(types)))
        self._owners, self._query_shares = links.owners[firsts], sum_runs(self._shares, firsts)
        used, self._rows = np.unique(links.relations[firsts], return_inverse=True)
        self._operands = operands[used]
        # A batch has some queries, their negatives, and their own neighbours' places among those.
        self._batches = []
        for node_type, sample in negatives.items():
            columns, is_sampled = find(sample.nodes, links.neighbours)
            queries = np.flatnonzero(types[firsts] == node_type)
            for batch in np.array_split(queries, -(-len(queries) // _QUERIES_AT_ONCE)):
                rows, is_asked = find(batch, self._query_of)
                hidden = is_sampled & is_asked
                self._batches.append((batch, sample, (rows[hidden], columns[hidden])))

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        anchors = points[self._owners]
        losses, d_queries = self._softmax(
            _queries(self._score, anchors, self._operands, self._rows)
        )
        d_anchors, unused = np.zeros_like(anchors), np.zeros_like(self._operands)
        self._score.operator.add_gradients(
            False, anchors, self._operands, self._rows, d_queries, d_anchors, unused
        )
        starts = run_starts(self._owners)
        off = points - self._centres
        moduli = np.tile(np.hypot(*np.hsplit(off, 2)), 2) if self._score.paired else abs(off)
        n3_third, pull = self._n3 * moduli * off, (points - self._start) / self._degrees
        penalties = np.vecdot(n3_third, off) + np.vecdot(pull, points - self._start) / 2
        gradients = sum_runs(d_anchors, starts) + 3 * n3_third + pull
        return sum_runs(losses, starts) + penalties, gradients

    def _softmax(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each query's loss and gradient. The sample stands for all nodes but its neighbours."""
        firsts, query_of = self._firsts, self._query_of
        scores = np.vecdot(queries[query_of], self._neighbours) + self._offsets
        tops = np.maximum.reduceat(scores, firsts)
        totals, d_queries = np.zeros_like(tops), np.zeros_like(queries)
        for batch, sample, hidden in self._batches:
            terms = queries[batch] @ sample.vectors.T
            terms += sample.offsets
            terms[hidden] = -np.inf
            tops[batch] = np.maximum(tops[batch], terms.max(axis=1))
            terms -= tops[batch, None]
            np.exp(np.maximum(terms, _LEAST_EXPONENT, out=terms), out=terms)
            totals[batch], d_queries[batch] = terms.sum(axis=1), terms @ sample.vectors
        own_terms = np.exp(scores - tops[query_of])
        totals += sum_runs(own_terms, firsts)
        scales = self._query_shares / totals
        d_scores = own_terms * scales[query_of] - self._shares
        d_queries *= scales[:, None]
        d_queries += sum_runs(d_scores[:, None] * self._neighbours, firsts)
        losses = self._query_shares * (np.log(totals) + tops)
        return losses - sum_runs(self._shares * scores, firsts), d_queries


def _queries(
    score: ScoreFunction, anchors: np.ndarray, operands: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    queries = np.empty_like(anchors)
    score.operator.make_queries(False, anchors, operands, rows, queries)
    return queries
