"""The measures of change. Each is taken on a sample, so that memory does not grow with a graph."""

import numpy as np

from stages.compare.arrivals import arrivals
from stages.compare.matching import ABSENT, holds, match_edges, match_nodes, some_edges, some_nodes
from stages.core.graph.graph import Graph, Vocabulary
from stages.core.graph.model import Model
from stages.core.runtime.arrays import pack
from stages.core.runtime.job import Summary
from stages.core.runtime.memory import block_rows
from stages.core.scores.function import score_of, squared_lengths
from stages.core.scores.queries import Queries

# With fewer new edges, chance alone could make them look swapped.
_FEWEST_NEW_EDGES = 200
_MOST_SCORED_EDGES = 5000
_SHUFFLES = 4
# About two standard errors of an AUC, times the root of the count of its edges.
_AUC_NOISE = 0.7
# A model with a smaller lead cannot tell true edges from random ones.
_LEAST_LEAD = 0.1


def node_changes(now: Vocabulary, earlier: Vocabulary) -> Summary:
    def share_absent(source: Vocabulary, target: Vocabulary) -> float:
        return float((match_nodes(source, target, some_nodes(source)) == ABSENT).mean())

    return {"new_nodes": share_absent(now, earlier), "lost_nodes": share_absent(earlier, now)}


def drift(now: Model, earlier: Model) -> float | None:
    """One less the mean cosine between a node's two vectors, over the nodes that both trained."""
    nodes = some_nodes(now)
    pairs = np.column_stack([nodes, match_nodes(now, earlier, nodes)])
    pairs = pairs[pairs[:, 1] != ABSENT]
    pairs = pairs[now.trained(pairs[:, 0]) & earlier.trained(pairs[:, 1])]
    if not len(pairs) or now.dim != earlier.dim:
        return None
    total = 0.0
    for block in _blocks(pairs, now.dim):
        after = now.without_bias(now.take(block[:, 0])).astype(float)
        before = earlier.without_bias(earlier.take(block[:, 1])).astype(float)
        lengths = np.sqrt(squared_lengths(after) * squared_lengths(before))
        cosines = (after * before).sum(axis=1) / np.maximum(lengths, np.finfo(float).tiny)
        total += (1 - cosines)[(after != before).any(axis=1)].sum()
    return float(total / len(pairs))


def edge_changes(now: Graph, earlier: Graph, model: Model | None) -> Summary:
    """`model` is the earlier graph's."""
    edges = some_edges(now)
    is_new = ~holds(earlier, match_edges(now, earlier, edges))
    is_lost = ~holds(now, match_edges(earlier, now, some_edges(earlier)))
    changes: Summary = {"new_edges": float(is_new.mean()), "lost_edges": float(is_lost.mean())}
    if model:
        changes["swapped"] = _swapped(now, model, edges[is_new])
        changes["random_edges"] = _random_edges(now, earlier, model, edges[is_new])
    return changes | arrivals(now, earlier, edges[is_new], changes["new_edges"])


def _swapped(now: Graph, model: Model, edges: np.ndarray) -> float | None:
    """How much better the earlier model knows the new edges with their ends exchanged."""
    rng = np.random.default_rng(0)
    edges = rng.permutation(edges)[:_MOST_SCORED_EDGES]
    # An edge that answers one in the other direction looks swapped, and is not.
    edges = edges[~holds(now, match_edges(now, now, edges, swapped=True))]
    if len(edges) < _FEWEST_NEW_EDGES:
        return None
    given, swapped = (_auc(model, match_edges(now, model, edges, way)) for way in (False, True))
    return max(0.0, swapped - given)


def _random_edges(now: Graph, earlier: Graph, model: Model, edges: np.ndarray) -> float | None:
    """How much of its lead over chance on its own test edges the model loses on the new ones."""
    if not earlier.edge_count("test"):
        return None
    leads = []
    for own, doubt in ((match_edges(now, model, edges), 1), (some_edges(earlier, ("test",)), -1)):
        own = np.random.default_rng(0).permutation(own[(own != ABSENT).all(axis=1)])
        own = own[model.trained(own[:, ::2]).all(axis=1)][:_MOST_SCORED_EDGES]
        if not len(own):
            return None
        leads.append(_auc(model, own) - 0.5 + doubt * _AUC_NOISE / len(own) ** 0.5)
    new, usual = leads
    return float(np.clip(1 - new / usual, 0, 1)) if usual > _LEAST_LEAD else None


def _auc(model: Model, edges: np.ndarray) -> float:
    """How often an edge outscores itself with the tail of another like it.

    An edge that the model cannot score counts as a half, which is what chance would give.
    """
    known = edges[(edges != ABSENT).all(axis=1)]
    if not len(known):
        return 0.5
    kinds = pack(known[:, 1], model.layout.type_of(known[:, 2]))
    known, kinds, rng = known[kinds.argsort()], np.sort(kinds), np.random.default_rng(0)
    scores, lead = _scores(model, known), 0.0
    for _ in range(_SHUFFLES):
        tails = known[np.lexsort((rng.random(len(known)), kinds)), 2]
        lead += np.sign(scores - _scores(model, np.column_stack([known[:, :2], tails]))).sum()
    return float(0.5 + lead / (2 * _SHUFFLES * len(edges)))


def _scores(model: Model, edges: np.ndarray) -> np.ndarray:
    scores = []
    for block in _blocks(edges, model.dim):
        queries, index = Queries.distinct(block[:, 0], block[:, 1], False)
        vectors = queries.vectors(model)[index]
        scores.append(score_of(model).pair_scores(vectors, model.take(block[:, 2])))
    return np.concatenate(scores)


def _blocks(rows: np.ndarray, dim: int) -> list[np.ndarray]:
    return np.array_split(rows, -(-len(rows) // block_rows(4 * dim)))
