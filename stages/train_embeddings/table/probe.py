"""A few training edges, held back to measure whether the scores are too timid or too bold."""

from collections.abc import Callable
from functools import partial

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.runtime.threads import Team
from stages.core.scores.function import ScoreFunction
from stages.core.scores.queries import CANDIDATE_BLOCK, Queries, find, unpack
from stages.core.storage.hashing import hash_edges
from stages.train_embeddings.table.batches import Edges
from stages.train_embeddings.table.streams import Stream

MAX_CANDIDATES = 1 << 15
_QUERY_BLOCK = 128
_TABLE_SIZE = 1 << 20
# Beyond this an exponential would overflow a float32 once it is multiplied by a squared margin.
_MAX_EXPONENT = 60

TakeRows = Callable[[np.ndarray], np.ndarray]


class Probe:
    """The edges with the lowest hashes, among those whose ends both have another edge."""

    def __init__(self, graph: Graph, count: int, seed: int) -> None:
        degrees = np.load(graph.checked("degrees"), mmap_mode="r")
        highest = np.uint64(min(2**64 - 1, 2**64 * 8 * count // graph.edge_count("train")))
        blocks = graph.scan("train", *graph.buckets("train"))
        edges = np.concatenate([block[hash_edges(block) <= highest] for block in blocks])
        edges = edges[(degrees[edges[:, ::2]] > 1).all(axis=1)]
        hashes, firsts = np.unique(hash_edges(edges), return_index=True)
        self.edges, self._hashes = edges[firsts[:count]], hashes[:count]
        self._heads = np.zeros(_TABLE_SIZE, bool)
        self._heads[self.edges[:, 0] % _TABLE_SIZE] = True
        self._directions = [
            _Direction(graph, self.edges, reverse, seed) for reverse in (False, True) if len(edges)
        ]

    def hold_back(self, edges: Edges) -> None:
        """Take the weight from the probe's own among `edges`, which have the graph's numbers."""
        rows = np.flatnonzero(self._heads[edges.ends[0] & (_TABLE_SIZE - 1)])
        triples = np.column_stack([edges.ends[0, rows], edges.relations[rows], edges.ends[1, rows]])
        edges.weights[rows[np.isin(hash_edges(triples), self._hashes)]] = 0

    def best_scale(
        self, near: float, score: ScoreFunction, take: TakeRows, relations: np.ndarray, team: Team
    ) -> float:
        """The factor on all scores that minimises the loss, by a Newton step from `near`."""
        operands = score.relation.operands(relations)
        total, first, second = np.hstack(
            [each.moments(near, score, take, operands, team) for each in self._directions]
        )
        means = first / total
        return float(near - means.sum() / max((second / total - means**2).sum(), 1e-9))


class _Direction:
    """The probe's queries for tails, or for heads. Answers that the graph has are left out."""

    def __init__(self, graph: Graph, edges: np.ndarray, reverse: bool, seed: int) -> None:
        self._anchors, relations, self._answers = edges.T[::-1] if reverse else edges.T
        self._relation_rows = relations.astype(np.int64) + reverse * graph.reverse_offset
        answer_type = int(graph.layout.type_of(self._answers[0]))
        queries, index = Queries.distinct(self._anchors, relations, reverse, answer_type)
        start, stop = graph.layout.type_range(answer_type)
        rng = np.random.default_rng([seed, Stream.PROBE_CANDIDATES])
        drawn = rng.choice(stop - start, min(stop - start, MAX_CANDIDATES), replace=False)
        self._candidates = start + np.sort(drawn)
        self._nodes_per_candidate = (stop - start) / len(drawn)

        known = np.zeros((len(queries.keys), -(-len(drawn) // 8)), np.uint8)
        for pairs in queries.pairs(graph, "train"):
            rows, answers = unpack(pairs)
            columns, hit = find(self._candidates, answers)
            bits = (128 >> columns[hit] % 8).astype(np.uint8)
            np.bitwise_or.at(known, (rows[hit], columns[hit] // 8), bits)
        self._unknown = ~known[index]

    def moments(
        self, scale: float, score: ScoreFunction, take: TakeRows, operands: np.ndarray, team: Team
    ) -> np.ndarray:
        """For each query, the sums of exp(scale m) times 1, m and m^2, over all margins m."""
        anchors, answers = take(self._anchors), take(self._answers)
        queries = np.empty_like(anchors)
        score.operator.make_queries(False, anchors, operands, self._relation_rows, queries)
        truth = np.einsum("ij,ij->i", queries, answers) + score.candidate_offsets(answers)
        sums = np.zeros((3, len(queries)))

        def add(first: int, candidates: np.ndarray, offsets: np.ndarray, part: int) -> None:
            rows = slice(part * _QUERY_BLOCK, (part + 1) * _QUERY_BLOCK)
            margins = queries[rows] @ candidates.T
            margins -= truth[rows, None]
            margins += offsets
            terms = np.exp(np.clip(scale * margins, -_MAX_EXPONENT, _MAX_EXPONENT))
            terms *= np.unpackbits(self._unknown[rows, first // 8 :], 1, len(candidates))
            sums[0, rows] += terms.sum(axis=1)
            terms *= margins
            sums[1, rows] += terms.sum(axis=1)
            sums[2, rows] += np.einsum("ij,ij->i", terms, margins)

        for first in range(0, len(self._candidates), CANDIDATE_BLOCK):
            candidates = take(self._candidates[first : first + CANDIDATE_BLOCK])
            block = first, candidates, score.candidate_offsets(candidates)
            team.run(partial(add, *block), -(-len(queries) // _QUERY_BLOCK))
        sums *= self._nodes_per_candidate
        # The true answer, whose margin is 0.
        sums[0] += 1
        return sums
