"""A few training edges, held back to measure how well the scores are calibrated."""

from collections.abc import Callable

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.runtime.arrays import find, unpack
from stages.core.runtime.mpi.group import ALONE, ProcessGroup
from stages.core.runtime.share import Share
from stages.core.runtime.threads import Team
from stages.core.scores.function import ScoreFunction
from stages.core.scores.known import Window
from stages.core.scores.queries import Queries
from stages.core.scores.scan import Reducer, Tile, scan
from stages.core.scores.scorer import Vectors
from stages.core.storage.hashing import hash_edges
from stages.families.table.chunks import Edges
from stages.families.table.streams import Stream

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
        blocks = graph.blocks("train")
        edges = np.concatenate([block[hash_edges(block) <= highest] for block in blocks])
        edges = edges[(degrees[edges[:, ::2]] > 1).all(axis=1)]
        hashes, firsts = np.unique(hash_edges(edges), return_index=True)
        self.edges, self._hashes = edges[firsts[:count]], hashes[:count]
        self._heads = _table_of(self.edges[:, 0])
        self._groups = [
            group
            for reverse in ((False, True) if len(edges) else ())
            for group in _groups(graph, self.edges, reverse, seed)
        ]

    def hold_back(self, edges: Edges) -> None:
        """Give the probe's edges the weight 0 in `edges`, which have the graph's numbers."""
        rows = np.flatnonzero(self._heads[edges.ends[0] & (_TABLE_SIZE - 1)])
        triples = np.column_stack([edges.ends[0, rows], edges.relations[rows], edges.ends[1, rows]])
        edges.weights[rows[np.isin(hash_edges(triples), self._hashes)]] = 0

    def best_scale(
        self,
        near: float,
        score: ScoreFunction,
        take: TakeRows,
        relations: np.ndarray,
        team: Team,
        ranks: ProcessGroup = ALONE,
    ) -> float:
        """The factor on all scores that minimises the loss, by a Newton step from `near`."""
        operands = score.relation.operands(relations)
        total, first, second = np.hstack(
            [each.moments(near, score, take, operands, team, ranks.share) for each in self._groups]
        )
        means = first / total
        own = [means.sum(), (second / total - means**2).sum()]
        gradient, curvature = np.sum(ranks.all_gather(own), axis=0)
        return float(near - gradient / max(curvature, 1e-9))


def _table_of(nodes: np.ndarray) -> np.ndarray:
    """A table of the nodes' low bits, which rules out most edges far sooner than a search would."""
    table = np.zeros(_TABLE_SIZE, bool)
    table[nodes % _TABLE_SIZE] = True
    return table


def _groups(graph: Graph, edges: np.ndarray, reverse: bool, seed: int) -> list["_Group"]:
    """The probe's queries for tails, or for heads, by the type of their answers."""
    anchors, relations, answers = edges.T[::-1] if reverse else edges.T
    types, groups = graph.layout.type_of(answers), {}
    queries, index = Queries.distinct(anchors, relations, reverse)
    relation_rows = relations.astype(np.int64) + reverse * graph.reverse_offset
    for node_type in np.unique(types).tolist():
        own, nodes = types == node_type, graph.layout.type_range(node_type)
        groups[node_type] = _Group(
            anchors[own], relation_rows[own], answers[own], index[own], nodes, seed
        )
    # One pass costs less than the adjacency, which training does not otherwise need.
    table, ends = _table_of(anchors), [0, 2] if graph.undirected else [2 * reverse]
    for block in graph.blocks("train"):
        near = block[table[block[:, ends] & (_TABLE_SIZE - 1)].any(axis=1)]
        asked, known = unpack(queries.answers_in(near, graph.undirected))
        known_types = graph.layout.type_of(known)
        for node_type in groups.keys() & np.unique(known_types).tolist():
            own = known_types == node_type
            groups[node_type].leave_out(asked[own], known[own])
    return list(groups.values())


class _Group:
    """Queries whose answers have one type. `index` numbers them, alike for equal queries."""

    def __init__(
        self,
        anchors: np.ndarray,
        relation_rows: np.ndarray,
        answers: np.ndarray,
        index: np.ndarray,
        nodes: tuple[int, int],
        seed: int,
    ) -> None:
        self._anchors, self._relation_rows, self._answers = anchors, relation_rows, answers
        self._distinct, self._index = np.unique(index, return_inverse=True)
        start, stop = nodes
        rng = np.random.default_rng([seed, Stream.PROBE_CANDIDATES])
        drawn = rng.choice(stop - start, min(stop - start, MAX_CANDIDATES), replace=False)
        self._candidates = start + np.sort(drawn)
        self._nodes_per_candidate = (stop - start) / len(drawn)
        self._known = np.zeros((len(self._distinct), -(-len(drawn) // 8)), np.uint8)

    def leave_out(self, index: np.ndarray, answers: np.ndarray) -> None:
        """Answers that the graph has are no negatives of a query."""
        rows, is_asked = find(self._distinct, index)
        columns, is_candidate = find(self._candidates, answers)
        hit = is_asked & is_candidate
        bits = (128 >> columns[hit] % 8).astype(np.uint8)
        np.bitwise_or.at(self._known, (rows[hit], columns[hit] // 8), bits)

    def moments(
        self,
        scale: float,
        score: ScoreFunction,
        take: TakeRows,
        operands: np.ndarray,
        team: Team,
        share: Share,
    ) -> np.ndarray:
        """For each query, the sums of exp(scale m) times 1, m and m^2, over all margins m.

        The queries of other ranks' shares get no negatives, and so count for nothing.
        """
        anchors, answers = take(self._anchors), take(self._answers)
        queries = np.empty_like(anchors)
        score.operator.make_queries(False, anchors, operands, self._relation_rows, queries)
        truth = np.einsum("ij,ij->i", queries, answers) + score.candidate_offsets(answers)
        calibration = _Calibration(scale, truth, self._candidates, ~self._known[self._index])
        scorer = Vectors(take, "distance" if score.distance else "product")
        window = Window.of(slice(*share.span(len(queries))), self._candidates)
        scan(scorer, queries, window, calibration, team)
        sums = calibration.sums * self._nodes_per_candidate
        # The true answer, whose margin is 0.
        sums[0] += 1
        return sums


class _Calibration(Reducer):
    """Sums the moments of each query's margins. `unknown` has a bit for each of its negatives."""

    def __init__(
        self, scale: float, truth: np.ndarray, candidates: np.ndarray, unknown: np.ndarray
    ) -> None:
        self._scale, self._truth = scale, truth
        self._candidates, self._unknown = candidates, unknown
        self.sums = np.zeros((3, len(truth)))

    def tile_queries(self, nodes: int, threads: int) -> int:
        """Rounding depends on a tile's shape, so the count of threads must not change that."""
        return _QUERY_BLOCK

    def add(self, tile: Tile) -> None:
        rows, block = tile.rows, tile.block
        assert block.products
        margins = tile.scores()
        margins -= self._truth[rows, None]
        margins += block.products.offsets
        terms = np.exp(np.clip(self._scale * margins, -_MAX_EXPONENT, _MAX_EXPONENT))
        first = self._candidates.searchsorted(block.nodes[0])
        terms *= np.unpackbits(self._unknown[rows, first // 8 :], 1, len(block.nodes))
        self.sums[0, rows] += terms.sum(axis=1)
        terms *= margins
        self.sums[1, rows] += terms.sum(axis=1)
        self.sums[2, rows] += np.einsum("ij,ij->i", terms, margins)
