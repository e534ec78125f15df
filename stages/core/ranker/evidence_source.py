"""A model with the edges and rules that its evidence is counted from."""

import threading
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from stages.core.graph.model import Model
from stages.core.ranker.evidence.rules import Rules
from stages.core.ranker.features import Described, describe
from stages.core.ranker.gathering import (
    BY_EVIDENCE,
    BY_REPEATS,
    BY_VECTORS,
    NO_NODE,
    TALLIES,
    Work,
    gather,
)
from stages.core.ranker.kinds import KINDS
from stages.core.ranker.links import Links
from stages.core.runtime.memory import block_rows
from stages.core.runtime.threads import Team
from stages.core.scores.known import windows
from stages.core.scores.queries import Queries
from stages.core.scores.scan import scan
from stages.core.scores.scorer import ModelVectors
from stages.core.scores.top import Best, Top


@dataclass(frozen=True)
class EvidenceSource:
    """`kinds` are those in use, and `budgets` the most paths of each length."""

    model: Model
    links: Links
    rules: Rules
    kinds: list[str]
    budgets: list[int]
    _local: threading.local = field(default_factory=threading.local)

    @property
    def width(self) -> int:
        """The places of a shortlist."""
        return BY_VECTORS + BY_EVIDENCE + BY_REPEATS * ("repeats" in self.kinds)

    @property
    def block_queries(self) -> int:
        """So many queries are described at a time. Each reads a vector for each place."""
        return min(128, 4 * block_rows(4 * self.width * self.model.dim))

    @property
    def work(self) -> Work:
        """This thread's arrays, with the votes of the last query that it has described."""
        if not hasattr(self._local, "work"):
            self._local.work = Work.new(self.budgets)
        return self._local.work

    @cached_property
    def _is_used(self) -> np.ndarray:
        return np.isin(KINDS, self.kinds)

    def rows_of(self, queries: Queries) -> np.ndarray:
        """Each anchor, and its row of the relation table. The links have one node for strangers."""
        anchors = queries.anchors.clip(max=self.model.layout.nodes)
        return np.c_[anchors, queries.relations + queries.reverse * self.model.reverse_offset]

    def known(self, queries: Queries) -> np.ndarray:
        """The pairs that the vectors' part of a shortlist leaves out: the training edges."""
        return self.links.answers(*self.rows_of(queries).T)

    def by_vectors(
        self, queries: Queries, vectors: np.ndarray, span: range, team: Team, memory: int
    ) -> Best:
        top = Top(vectors, BY_VECTORS)
        for window in windows(queries, span, None, memory, self.known(queries)):
            scan(ModelVectors(self.model), vectors, window, top, team)
        return top.best

    def described(
        self, queries: Queries, vectors: np.ndarray, span: range, best: Best
    ) -> Described:
        """`best` has the vectors' part of each shortlist."""
        scores, first = best.in_order()
        rows, nodes = self.rows_of(queries), np.full((len(queries), self.width), NO_NODE, np.int32)
        nodes[:, : first.shape[1]] = np.where(scores > -np.inf, first, NO_NODE)
        tallies = np.zeros((*nodes.shape, len(KINDS), TALLIES), np.float32)
        ends = np.array([span.start, span.stop], np.int64)
        gather(self.links, self.rules, self._is_used, rows, ends, self.work, nodes, tallies)
        # Edges can reach a node that training never did, if it was cut short.
        nodes[~self.model.trained(nodes.clip(0))] = NO_NODE
        return describe(self.model, self.links, rows, vectors, nodes, tallies[:, :, self._is_used])
