"""A RANKED model as a scorer: its shortlist comes first, and the vectors order the rest."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stages.core.graph.model import Model
from stages.core.ranker.evidence.rules import Rules
from stages.core.ranker.evidence_source import EvidenceSource
from stages.core.ranker.features import GAP
from stages.core.ranker.gathering import BY_VECTORS, NO_NODE
from stages.core.ranker.links import Links
from stages.core.ranker.network import log_shares
from stages.core.ranker.weights import Weights
from stages.core.runtime.arrays import find, pack, unpack
from stages.core.runtime.memory import blocks
from stages.core.runtime.threads import Team
from stages.core.scores.leaders import Leaders
from stages.core.scores.queries import Queries
from stages.core.scores.scorer import ModelVectors
from stages.core.scores.top import Best

# What a query takes while its shortlist is held.
QUERY_BYTES = 12_000


class _Block(NamedTuple):
    """A row for each query. The last of the vectors' candidates has the vector score `cuts`."""

    nodes: np.ndarray
    log_shares: np.ndarray
    cuts: np.ndarray
    sizes: np.ndarray


@dataclass(frozen=True)
class Shortlists:
    """The scores that users see: the logarithm of a candidate's share of the query's answers."""

    rows: _Block
    weights: Weights
    reorders: bool

    @cached_property
    def leaders(self) -> Leaders:
        nodes = self.rows.nodes
        pairs = pack(np.arange(len(nodes))[:, None], nodes.clip(0))[nodes != NO_NODE]
        order = pairs.argsort()
        pairs, scores = pairs[order], self.rows.log_shares[nodes != NO_NODE][order]
        return Leaders(pairs, scores, self.probabilities(pairs, scores), self.reorders)

    def scores(self, pairs: np.ndarray, vector_scores: np.ndarray) -> np.ndarray:
        """Of any pairs. Those off the shortlist go on from its end, by their vectors' scores."""
        owners, shares = unpack(pairs)[0], self.rows.log_shares
        floors = np.where(shares > -np.inf, shares, 0).min(axis=1)[owners]
        ahead = (vector_scores - self.rows.cuts[owners]) / self.weights.standard[1, GAP]
        if not self.reorders:
            return floors + ahead
        # Only a training edge is ahead of the cut, and it too stays behind the shortlist.
        scores = floors + np.where(ahead > 0, -1 / (1 + np.abs(ahead)), ahead - 1)
        if len(self.leaders.pairs):
            places, is_listed = find(self.leaders.pairs, pairs)
            scores[is_listed] = self.leaders.scores[places[is_listed]]
        return scores

    def probabilities(self, pairs: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return self.weights.calibration.probabilities(scores, self.rows.sizes[unpack(pairs)[0]])


class RankedVectors(ModelVectors):
    """Where the ranker gained nothing it `reorders` nothing, and gives only probabilities."""

    leader_bytes = QUERY_BYTES

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        meta, rules = model.artifact.meta["ranker"], Rules.of(model.read_whole("rules"))
        self.source = EvidenceSource(model, Links.of(model), rules, meta["kinds"], meta["budgets"])
        self.weights, self.reorders = Weights.of(model), meta["reorders"]

    def leaders(self, queries: Queries, span: range, team: Team, memory: int) -> Leaders:
        vectors = self.queries(queries)
        best = self.source.by_vectors(queries, vectors, span, team, memory)
        return self.shortlists(queries, vectors, span, best, team).leaders

    def shortlists(
        self, queries: Queries, vectors: np.ndarray, span: range, best: Best, team: Team | None
    ) -> Shortlists:
        """`best` has the vectors' best candidates of the span, less `source.known`."""

        def rank(rows: slice) -> _Block:
            nodes, scores, features = self.source.described(
                queries[rows], vectors[rows], span, best.take(rows)
            )
            relations = self.source.rows_of(queries[rows])[:, 1]
            features = self.weights.standardised(features)
            logits = self.weights.network.logits(features, self.weights.rows[relations])
            if not self.reorders:
                nodes[:, BY_VECTORS:] = NO_NODE
            listed = np.where(nodes == NO_NODE, np.inf, scores)[:, :BY_VECTORS]
            cuts = np.nan_to_num(listed.min(axis=1), posinf=0)
            sizes = self.weights.sizes(features, relations)
            return _Block(nodes, log_shares(logits, nodes)[:, :-1], cuts, sizes)

        parts = [slice(*each) for each in blocks(0, len(queries), self.source.block_queries)]
        ranked = team.map(rank, parts) if team and len(parts) > 1 else map(rank, parts)
        rows = _Block(*map(np.concatenate, zip(*ranked, strict=True)))
        return Shortlists(rows, self.weights, self.reorders)


def ranked_vectors(model: Model) -> RankedVectors | None:
    """A model's ranker, if it has one."""
    if model.is_ranked and "ranker" not in model.kept:
        model.kept["ranker"] = RankedVectors(model)
    return model.kept.get("ranker")
