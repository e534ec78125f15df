"""The loss of one chunk and its closed-form gradient, on the CPU."""

from typing import NamedTuple

import numpy as np

from stages.train_embeddings.table.batches import Chunk
from stages.train_embeddings.table.cpu.loss_kernels import (
    add_pick_gradients,
    softmax,
    start_with_n3,
)
from stages.train_embeddings.table.cpu.products import Products
from stages.train_embeddings.table.settings import Settings


class Rows(NamedTuple):
    """Vectors, the place for their gradients, and the table row that each one came from."""

    vectors: np.ndarray
    gradients: np.ndarray
    ids: np.ndarray

    def part(self, rows: slice) -> "Rows":
        return Rows(self.vectors[rows], self.gradients[rows], self.ids[rows])


class Objective:
    """Each thread has its own, since it holds that thread's scratch arrays.

    An edge asks two queries: for its tail from its head, and for its head from its tail.
    """

    def __init__(self, settings: Settings, products: Products) -> None:
        self._settings, self._products = settings, products
        self._score, self._operator = settings.score, settings.score.operator
        self._queries = np.empty((2, 2 * settings.chunk_edges, settings.dim), np.float32)
        self._scores = np.empty(0, np.float32)

    def __call__(self, chunk: Chunk, nodes: Rows, relations: Rows, used: np.ndarray) -> float:
        """Return the loss, and set all gradients. `used` is each query's row of `relations`."""
        form = self._score.relation
        operands = form.operands(relations.vectors)
        d_operands = np.empty_like(operands)
        loss = self._loss(chunk, nodes, Rows(operands, d_operands, relations.ids), used)
        relations.gradients[:] = form.gradients(operands, d_operands)
        return loss

    def _loss(self, chunk: Chunk, nodes: Rows, relations: Rows, used: np.ndarray) -> float:
        settings, operator = self._settings, self._operator
        edges, first_end = len(chunk.weights), sum(chunk.negative_counts)
        ends = nodes.part(slice(first_end, None))
        weights = np.tile(chunk.weights, 2)

        # A node is in both of its edge's queries, and a relation's row is in one.
        paired = self._score.paired
        loss = start_with_n3(ends.vectors, 2 * settings.n3 * weights, paired, ends.gradients)
        usage = np.bincount(used, settings.n3 * weights, len(relations.ids)).astype(np.float32)
        loss += start_with_n3(relations.vectors, usage, paired, relations.gradients)

        queries, d_queries = (each[: 2 * edges] for each in self._queries)
        operator.make_queries(False, ends.vectors, relations.vectors, used, queries)
        anchors = np.arange(2 * edges)
        answers = np.concatenate([anchors[edges:], anchors[:edges]])
        if len(chunk.negative_counts) == 1:
            # A sample would seldom draw a query's own anchor, which is often its hardest negative.
            extras = anchors
            groups = [(slice(0, 2 * edges), slice(0, first_end))]
        else:
            extras, split = answers, chunk.negative_counts[0]
            groups = [
                (slice(0, edges), slice(split, first_end)),
                (slice(edges, None), slice(split)),
            ]
        for asked, side in groups:
            loss += self._contrast(
                Rows(queries[asked], d_queries[asked], anchors[asked]),
                nodes.part(side),
                chunk.corrections[side],
                ends,
                np.stack([answers[asked], extras[asked]]),
                weights[asked],
            )
        operator.add_gradients(
            False,
            ends.vectors,
            relations.vectors,
            used,
            d_queries,
            ends.gradients,
            relations.gradients,
        )
        if settings.relation_weight:
            asked = slice(chunk.turn * edges, (chunk.turn + 1) * edges)
            loss += self._predict_relations(
                chunk, ends, asked, answers[asked], relations, used[asked]
            )
        return loss

    def _predict_relations(
        self,
        chunk: Chunk,
        ends: Rows,
        asked: slice,
        other_ends: np.ndarray,
        relations: Rows,
        truth: np.ndarray,
    ) -> float:
        """A softmax over all relations and their reverses, given both ends."""
        anchors = ends.part(asked)
        queries, d_queries = (each[: len(truth)] for each in self._queries)
        self._operator.make_queries(True, anchors.vectors, ends.vectors, other_ends, queries)
        candidates = relations._replace(gradients=np.empty_like(relations.gradients))
        loss = self._contrast(
            Rows(queries, d_queries, truth),
            candidates,
            np.zeros(len(candidates.ids), np.float32),
            relations,
            np.stack([truth, truth]),
            2 * self._settings.relation_weight * chunk.weights,
        )
        relations.gradients[:] += candidates.gradients
        self._operator.add_gradients(
            True,
            anchors.vectors,
            ends.vectors,
            other_ends,
            d_queries,
            anchors.gradients,
            ends.gradients,
        )
        return loss

    def _contrast(
        self,
        queries: Rows,
        candidates: Rows,
        corrections: np.ndarray,
        table: Rows,
        picks: np.ndarray,
        weights: np.ndarray,
    ) -> float:
        """Sets the gradients of `queries` and `candidates`, and adds to those of `table`."""
        shape = len(queries.vectors), len(candidates.vectors)
        if self._scores.size < shape[0] * shape[1]:
            self._scores = np.empty(shape[0] * shape[1], np.float32)
        scores = self._scores[: shape[0] * shape[1]].reshape(shape)
        distance = self._score.distance
        offsets = corrections + self._score.candidate_offsets(candidates.vectors)
        d_picks = np.empty(picks.shape, np.float32)

        self._products.forward(queries.vectors, candidates.vectors, scores)
        loss = softmax(
            scores,
            offsets,
            candidates.ids,
            queries.vectors,
            table.vectors,
            table.ids,
            picks,
            weights,
            distance,
            d_picks,
        )
        self._products.backward(scores, queries.gradients, candidates.gradients)
        if distance:
            candidates.gradients[:] -= scores.sum(axis=0)[:, None] * candidates.vectors
        add_pick_gradients(
            queries.vectors,
            table.vectors,
            picks,
            d_picks,
            distance,
            queries.gradients,
            table.gradients,
        )
        return loss
