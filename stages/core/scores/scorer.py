"""What scores candidates for queries: a model's vectors, or a baseline."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Literal

import numpy as np

from stages.core.graph.model import Model
from stages.core.runtime.threads import Team
from stages.core.scores.function import score_of, squared_lengths
from stages.core.scores.known import is_in_sequence
from stages.core.scores.leaders import Leaders
from stages.core.scores.products import Products
from stages.core.scores.queries import Queries
from stages.core.scores.rank_kernels import exact_scores

Metric = Literal["cosine", "product", "distance"]


class Scorer(ABC):
    """Queries and candidates in, scores out. Only `score` has to be written."""

    # False promises that all queries give a candidate the same score, which makes ranks quicker.
    is_personal = True
    # What a query's `leaders` take.
    leader_bytes = 0

    @abstractmethod
    def score(self, queries: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """Finite scores, the higher the better. Several threads may call this at once.

        The arguments come from `queries` and `candidates`, and broadcast against each other.
        """

    def queries(self, queries: Queries) -> np.ndarray:
        """What `score` needs to know of each query."""
        return queries.anchors

    def candidates(self, nodes: np.ndarray) -> np.ndarray:
        """What `score` needs to know of each node."""
        return nodes

    def can_answer(self, anchors: np.ndarray) -> np.ndarray:
        """Whether each anchor gets a list."""
        return np.ones(len(anchors), bool)

    def can_offer(self, nodes: np.ndarray) -> np.ndarray:
        """Whether a list may hold each node."""
        return np.ones(len(nodes), bool)

    def products(self, candidates: np.ndarray, coarse: bool) -> Products | None:
        """A rounded first pass, which then stands in for `score` on whole tiles."""
        return None

    def leaders(self, queries: Queries, span: range, team: Team, memory: int) -> Leaders:
        """The nodes of one type that come before those which `score` orders."""
        return Leaders()


class Vectors(Scorer):
    """Scores query vectors against the vectors that `take` gives for nodes."""

    def __init__(self, take: Callable[[np.ndarray], np.ndarray], metric: Metric) -> None:
        self.take, self.metric = take, metric

    def score(self, queries: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """Row by row, in float64. A distance is off by a constant for each query."""
        scores = np.empty(len(queries))
        exact_scores(queries, candidates, self.metric == "distance", scores)
        return scores

    def candidates(self, nodes: np.ndarray) -> np.ndarray:
        return unit(self.take(nodes)) if self.metric == "cosine" else self.take(nodes)

    def products(self, candidates: np.ndarray, coarse: bool) -> Products:
        return Products.of(candidates, self.metric == "distance", coarse)


class ModelVectors(Vectors):
    """A MODEL, by its own score function or by the cosine."""

    def __init__(self, model: Model, cosine: bool = False) -> None:
        own: Metric = "distance" if score_of(model).distance else "product"
        super().__init__(self._read, "cosine" if cosine else own)
        self.model = model

    def queries(self, queries: Queries, anchors: np.ndarray | None = None) -> np.ndarray:
        """`anchors` are the anchors' vectors, if those are not to be the model's."""
        anchors = self.model.take(queries.anchors) if anchors is None else anchors
        if self.metric == "cosine":
            return unit(self.model.without_bias(anchors))
        return queries.vectors(self.model, anchors)

    def can_answer(self, anchors: np.ndarray) -> np.ndarray:
        if self.metric == "cosine" and self.model.chart is not None:
            return self.model.trained(anchors)
        return self.model.is_meaningful(anchors)

    def can_offer(self, nodes: np.ndarray) -> np.ndarray:
        """An untrained vector is noise, so its node is never an answer."""
        return self.model.trained(nodes)

    def _read(self, nodes: np.ndarray) -> np.ndarray:
        if is_in_sequence(nodes):
            vectors = self.model.read(nodes[0], nodes[-1] + 1)
        else:
            vectors = self.model.take(nodes)
        return self.model.without_bias(vectors) if self.metric == "cosine" else vectors


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.sqrt(squared_lengths(vectors)), 1e-30)[:, None]
