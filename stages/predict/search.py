"""The best candidates for some queries, from one pass over a side's vectors."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.runtime.threads import Team
from stages.core.scores.function import ScoreFunction, score_function, score_of, squared_lengths
from stages.core.scores.queries import CANDIDATE_BLOCK, KnownAnswers, Queries
from stages.core.scores.rank_kernels import hide_known

_BLOCK_SCORES = 1 << 21


class Found(NamedTuple):
    """Answers, best first within each query."""

    queries: np.ndarray
    nodes: np.ndarray
    scores: np.ndarray


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.sqrt(squared_lengths(vectors)), 1e-30)[:, None]


@dataclass(frozen=True)
class Search:
    model: Model
    graph: Graph | None
    top: int
    team: Team
    memory: int

    def near(self, nodes: np.ndarray, side: int) -> Found:
        """By cosine, among the nodes of the same side."""
        start, stop = self.model.layout.type_range(side)
        blocks = (
            (np.arange(first, first + len(vectors)), _unit(vectors), None)
            for first, vectors in self.model.blocks(start, stop, CANDIDATE_BLOCK)
        )
        queries, dot = _unit(self.model.take(nodes)), score_function("dot")
        rows, found = self._best(queries, nodes, blocks, dot)
        cosines = dot.pair_scores(queries[rows], _unit(self.model.take(found)))
        return _in_order(rows, found, np.clip(cosines, -1, 1))

    def links(self, anchors: np.ndarray, relations: np.ndarray, reverse: bool) -> Found:
        model, score = self.model, score_of(self.model)
        answer_type = model.signatures.answer_types(int(relations[0]), reverse)[0]
        queries, index = Queries.distinct(anchors, relations, reverse, answer_type)
        vectors = queries.vectors(model)
        blocks = queries.candidates(model, self.graph, self.memory)
        rows, nodes = self._best(vectors, queries.anchors, blocks, score)
        scores = score.pair_scores(vectors[rows], model.take(nodes))
        # A query that was asked twice gets its answers twice.
        starts = rows.searchsorted(np.arange(len(vectors) + 1))
        counts = np.diff(starts)[index]
        asked = np.repeat(np.arange(len(index)), counts)
        picks = np.arange(len(asked)) + (starts[index] - (counts.cumsum() - counts))[asked]
        return _in_order(asked, nodes[picks], scores[picks])

    def _best(
        self,
        queries: np.ndarray,
        anchors: np.ndarray,
        blocks: Iterator[tuple[np.ndarray, np.ndarray, KnownAnswers | None]],
        score: ScoreFunction,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Up to `top` (query, node) pairs for each query, never the query's own anchor."""
        best_scores = np.full((len(queries), self.top), -np.inf, np.float32)
        best_nodes = np.zeros(best_scores.shape, np.int64)
        step = max(1, _BLOCK_SCORES // ((CANDIDATE_BLOCK + self.top) * self.team.size))

        def merge(
            nodes: np.ndarray, vectors: np.ndarray, known: KnownAnswers | None, part: int
        ) -> None:
            rows = slice(part * step, (part + 1) * step)
            first = nodes[0]
            scores = queries[rows] @ vectors.T + score.candidate_offsets(vectors)
            own = np.flatnonzero((anchors[rows] >= first) & (anchors[rows] <= nodes[-1]))
            scores[own, anchors[rows][own] - first] = -np.inf
            if known:
                hide_known(scores, nodes, known.starts[rows.start : rows.stop + 1], known.nodes)
            improved = np.flatnonzero(scores.max(axis=1) > best_scores[rows].min(axis=1))
            at = rows.start + improved
            scores = np.hstack([best_scores[at], scores[improved]])
            keep = scores.argpartition(-self.top, axis=1)[:, -self.top :]
            kept = np.take_along_axis(best_nodes[at], np.minimum(keep, self.top - 1), axis=1)
            best_nodes[at] = np.where(keep < self.top, kept, first + keep - self.top)
            best_scores[at] = np.take_along_axis(scores, keep, axis=1)

        for block in blocks:
            self.team.run(partial(merge, *block), -(-len(queries) // step))
        rows, columns = np.nonzero(best_scores > -np.inf)
        return rows, best_nodes[rows, columns]


def _in_order(queries: np.ndarray, nodes: np.ndarray, scores: np.ndarray) -> Found:
    order = np.lexsort((nodes, -scores, queries))
    return Found(queries[order], nodes[order], scores[order])
