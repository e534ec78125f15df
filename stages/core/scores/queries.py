"""Link queries: (anchor, relation, ?)."""

from dataclasses import dataclass

import numpy as np

from stages.core.graph.model import Model
from stages.core.runtime.arrays import between, find, pack, unpack
from stages.core.scores.function import score_of

# The query of a user with no known answers. A scorer that is not personal gives it the scores on
# which all queries agree, which are those of every candidate but a query's known answers.
NOBODY = np.array([-1])


@dataclass(frozen=True)
class Queries:
    """Distinct, sorted queries for tails, or with `reverse` for heads.

    A key is `pack(anchor, relation)`, and a *pair* is `pack(index of a query, answer)`.
    """

    keys: np.ndarray
    reverse: bool

    @classmethod
    def distinct(
        cls, anchors: np.ndarray, relations: np.ndarray, reverse: bool
    ) -> tuple["Queries", np.ndarray]:
        """The queries, and the index among them of each one asked."""
        keys, index = np.unique(pack(anchors, relations), return_inverse=True)
        return cls(keys, reverse), index

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: slice | np.ndarray) -> "Queries":
        return Queries(self.keys[rows], self.reverse)

    @property
    def anchors(self) -> np.ndarray:
        return unpack(self.keys)[0]

    @property
    def relations(self) -> np.ndarray:
        return unpack(self.keys)[1]

    def vectors(self, model: Model, anchors: np.ndarray | None = None) -> np.ndarray:
        """`anchors` are the anchors' vectors, if those are not to be the model's."""
        anchors = model.take(self.anchors) if anchors is None else anchors
        rows = self.relations + self.reverse * model.reverse_offset
        out = np.empty_like(anchors)
        score = score_of(model)
        operands = score.relation.operands(model.relation_vectors)
        score.operator.make_queries(False, anchors, operands, rows, out)
        return out

    def answers_in(self, edges: np.ndarray, undirected: bool) -> np.ndarray:
        """The pairs that some rows of (head, relation, tail) hold."""
        found = []
        for reverse in (False, True) if undirected else (self.reverse,):
            anchors, relations, answers = edges.T[::-1] if reverse else edges.T
            index, hit = find(self.keys, pack(anchors, relations))
            found.append(pack(index[hit], answers[hit]))
        return np.concatenate(found)


def pairs_of(pairs: np.ndarray, rows: slice) -> tuple[slice, np.ndarray]:
    """Where some queries' pairs lie among sorted ones, and those pairs counted from the first."""
    places = between(pairs, rows.start << 32, rows.stop << 32)
    return places, pairs[places] - (rows.start << 32)
