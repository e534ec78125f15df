"""The measures of change. Each is taken on a sample, so that memory does not grow with a graph."""

import numpy as np

from stages.compare.matching import ABSENT, holds, match_edges, match_nodes
from stages.core.graph.graph import Graph, Vocabulary
from stages.core.graph.model import Model
from stages.core.graph.options import SPLITS
from stages.core.runtime.arrays import pack
from stages.core.runtime.job import Summary
from stages.core.runtime.memory import block_rows
from stages.core.scores.function import score_of, squared_lengths
from stages.core.scores.queries import Queries

SAMPLE = 100_000
# With fewer new edges, chance alone could make them look swapped.
_FEWEST_NEW_EDGES = 200
_MOST_SCORED_EDGES = 5000
_SHUFFLES = 4


def node_changes(now: Vocabulary, earlier: Vocabulary) -> Summary:
    def share_absent(source: Vocabulary, target: Vocabulary) -> float:
        return float((match_nodes(source, target, _some_nodes(source)) == ABSENT).mean())

    return {"new_nodes": share_absent(now, earlier), "lost_nodes": share_absent(earlier, now)}


def drift(now: Model, earlier: Model) -> float | None:
    """One less the mean cosine between a node's two vectors, over the nodes that both trained."""
    nodes = _some_nodes(now)
    pairs = np.column_stack([nodes, match_nodes(now, earlier, nodes)])
    pairs = pairs[pairs[:, 1] != ABSENT]
    pairs = pairs[now.trained(pairs[:, 0]) & earlier.trained(pairs[:, 1])]
    if not len(pairs) or now.dim != earlier.dim:
        return None
    total = 0.0
    for block in _blocks(pairs, now.dim):
        after, before = now.take(block[:, 0]).astype(float), earlier.take(block[:, 1]).astype(float)
        lengths = np.sqrt(squared_lengths(after) * squared_lengths(before))
        cosines = (after * before).sum(axis=1) / np.maximum(lengths, np.finfo(float).tiny)
        total += (1 - cosines)[(after != before).any(axis=1)].sum()
    return float(total / len(pairs))


def edge_changes(now: Graph, earlier: Graph, model: Model | None) -> Summary:
    """`model` is the earlier graph's."""
    edges = _some_edges(now)
    is_new = ~holds(earlier, match_edges(now, earlier, edges))
    is_lost = ~holds(now, match_edges(earlier, now, _some_edges(earlier)))
    changes: Summary = {"new_edges": float(is_new.mean()), "lost_edges": float(is_lost.mean())}
    if model:
        changes["swapped"] = _swapped(now, model, edges[is_new])
    return changes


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


def _some_nodes(vocabulary: Vocabulary) -> np.ndarray:
    """Within a type nodes are in random order, so even steps are a fair sample."""
    return np.arange(0, vocabulary.layout.nodes, -(-vocabulary.layout.nodes // SAMPLE))


def _some_edges(graph: Graph) -> np.ndarray:
    """The same share of each split."""
    counts = {split: graph.edge_count(split) for split in SPLITS if graph.edge_count(split)}
    sizes = {split: -(-count * SAMPLE // sum(counts.values())) for split, count in counts.items()}
    return np.vstack([graph.sample(each, sizes[each]) for each in sizes])
