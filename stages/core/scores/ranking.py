"""Filtered ranks of held-out edges, for `evaluate` and for validation during training."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Progress
from stages.core.runtime.threads import Team
from stages.core.scores.function import ScoreFunction, score_of, squared_lengths
from stages.core.scores.queries import CANDIDATE_BLOCK, KnownAnswers, Queries
from stages.core.scores.rank_kernels import count_better, hide_known
from stages.core.storage.hashing import hash_edges

HITS_AT = (1, 3, 10)
DEFAULT_CANDIDATES = 10_000
AUTO_MAX_EDGES = 100_000
# Edges times nodes: about two minutes of two cores at 200 floats a node.
_AUTO_FULL_LIMIT = 15 * 10**9
_QUERY_BLOCK = 512
# The random stream of each side's sample.
_CANDIDATE_STREAMS = (0, 1)


@dataclass(frozen=True)
class Protocol:
    name: str
    edges: int
    candidates: int
    seed: int

    @classmethod
    def choose(
        cls,
        graph: Graph,
        split: str,
        name: str = "auto",
        candidates: int = DEFAULT_CANDIDATES,
        seed: int = 0,
    ) -> "Protocol":
        edges = graph.edge_count(split)
        if not edges:
            raise InputError(
                f"{graph.path} has no {split} edges: run `gemb partition` with --{split} FILE, "
                "or with a --holdout large enough to take some"
            )
        largest = max(graph.layout.sides)
        if name != "full":
            edges = min(edges, AUTO_MAX_EDGES)
        if name == "auto":
            name = "full" if edges * largest <= _AUTO_FULL_LIMIT else "sampled"
        return cls(name, edges, largest if name == "full" else min(candidates, largest), seed)


def metrics(ranks: np.ndarray) -> dict[str, float]:
    hits = {f"hits_at_{k}": float((ranks <= k).mean()) for k in HITS_AT}
    return {"mrr": float((1 / ranks).mean()), **hits, "mean_rank": float(ranks.mean())}


@dataclass(frozen=True)
class Ranker:
    model: Model
    graph: Graph
    protocol: Protocol
    team: Team
    memory: int
    progress: Progress

    def rank(self, split: str) -> tuple[np.ndarray, np.ndarray]:
        """The edges ranked, and for each the rank of its tail and the rank of its head."""
        edges = self._chosen_edges(split)
        ranks = np.empty((len(edges), 2))
        step = max(_QUERY_BLOCK, self.memory // (32 * self.model.dim + 256))
        for start in range(0, len(edges), step):
            heads, relations, tails = edges[start : start + step].T
            ranks[start : start + step, 0] = self._rank(heads, relations, tails, reverse=False)
            ranks[start : start + step, 1] = self._rank(tails, relations, heads, reverse=True)
        return edges, ranks

    def _chosen_edges(self, split: str) -> np.ndarray:
        """All, or those with the lowest hashes: the same ones however the graph is partitioned."""
        kept = np.zeros((0, 3), np.int32)
        for block in self.graph.scan(split, *self.graph.buckets(split)):
            kept = np.concatenate([kept, block])
            if len(kept) > self.protocol.edges:
                kept = kept[hash_edges(kept).argsort()[: self.protocol.edges]]
        return kept[hash_edges(kept).argsort()]

    def _rank(
        self, anchors: np.ndarray, relations: np.ndarray, answers: np.ndarray, reverse: bool
    ) -> np.ndarray:
        queries, index = Queries.distinct(anchors, relations, reverse)
        order = index.argsort()
        block = _Answers(
            score_of(self.model),
            queries.vectors(self.model),
            index[order],
            self.model.take(answers[order]),
            np.zeros((len(order), 2), np.int64),
        )
        total = min(
            self.protocol.candidates, self.model.layout.sides[queries.answer_side(self.model)]
        )
        done = 0
        for nodes, vectors, known in self._candidates(queries):
            block.count(nodes, vectors, known, self.team)
            done += len(nodes)
            self.progress.advance(
                f"ranking {'heads' if reverse else 'tails'}", done, total, "nodes"
            )
        ranks = np.empty(len(order))
        # The true answer is a known one, so it is not counted against itself.
        ranks[order] = 1 + block.counts[:, 0] + block.counts[:, 1] / 2
        return ranks

    def _candidates(
        self, queries: Queries
    ) -> Iterator[tuple[np.ndarray, np.ndarray, KnownAnswers]]:
        layout, side = self.graph.layout, queries.answer_side(self.model)
        if self.protocol.candidates < layout.sides[side]:
            rng = np.random.default_rng([self.protocol.seed, _CANDIDATE_STREAMS[side]])
            drawn = rng.choice(layout.sides[side], self.protocol.candidates, replace=False)
            nodes = np.sort(drawn) + layout.side_range(side)[0]
            known = queries.known(self.graph, among=nodes)
            for start in range(0, len(nodes), CANDIDATE_BLOCK):
                part = nodes[start : start + CANDIDATE_BLOCK]
                yield part, self.model.take(part), known
            return
        for first, vectors, answers in queries.candidates(self.model, self.graph):
            assert answers
            yield np.arange(first, first + len(vectors)), vectors, answers


@dataclass(frozen=True)
class _Answers:
    """True answers, sorted by their query, and the better and equal candidates counted so far."""

    score: ScoreFunction
    queries: np.ndarray
    query_rows: np.ndarray
    answers: np.ndarray
    counts: np.ndarray

    def count(
        self, nodes: np.ndarray, candidates: np.ndarray, known: KnownAnswers, team: Team
    ) -> None:
        lengths = np.sqrt(squared_lengths(candidates))
        offsets = self.score.candidate_offsets(candidates)
        # Many threads take smaller blocks, so that together they hold no more than a few do.
        rows = max(32, min(_QUERY_BLOCK, 8 * _QUERY_BLOCK // team.size))

        def count_block(index: int) -> None:
            start, stop = index * rows, (index + 1) * rows
            queries = self.queries[start:stop]
            scores = queries @ candidates.T
            hide_known(scores, nodes, known.starts[start : stop + 1], known.nodes)
            own = slice(*self.query_rows.searchsorted([start, stop]))
            count_better(
                scores,
                queries,
                candidates,
                offsets,
                lengths,
                self.query_rows[own] - start,
                self.answers[own],
                self.score.distance,
                self.counts[own],
            )

        team.run(count_block, -(-len(self.queries) // rows))
