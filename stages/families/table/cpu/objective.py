"""The loss of a tile of edges, and its closed-form gradient.

An edge asks two queries: for its tail from its head, and for its head from its tail.
"""

from typing import NamedTuple

import numpy as np

from stages.core.runtime.jit import inner
from stages.core.runtime.simd import lane_sum, splat
from stages.core.scores.function import ADD_GRADIENTS, MAKE_QUERIES
from stages.families.table.cpu.contrast import Candidates, Contrast, Rows, contrast
from stages.families.table.cpu.losses import start_with_n3

_make_queries, _add_gradients = MAKE_QUERIES.call, ADD_GRADIENTS.call


class Objective(NamedTuple):
    """The first four are the addresses of the score function's kernels."""

    make_queries: int
    add_gradients: int
    gather_operands: int
    carry_gradients: int
    paired: bool
    relation_weight: np.float32
    # What N3 pulls towards: a row for each class of node, and zeros for the relations.
    centres: np.ndarray
    origin: np.ndarray


class Workspace(NamedTuple):
    """One thread's arrays. `ends`, `queries` and `weights` hold a tile's heads, then its tails."""

    ends: Rows
    # A query's id is its row of `operands`.
    queries: Rows
    weights: np.ndarray
    # The operands of the chunk's relations, and the weight of the queries that use each.
    operands: Rows
    usage: np.ndarray
    # The negatives for heads and for tails, and last the relations.
    candidates: tuple[Candidates, Candidates, Candidates]
    contrast: Contrast


@inner
def tile_loss(
    objective: Objective,
    work: Workspace,
    sets: tuple[Candidates, Candidates],
    edges: int,
    predicted: int,
    n3: np.float32,
    classes: np.ndarray,
) -> float:
    """Set the gradients of the ends, and add to those of the operands and the candidates.

    If the second set of negatives is empty, both ends have one type, and share the first.
    Relation prediction trains one direction in a chunk, which is `predicted`. `classes` are the
    classes of the heads and of the tails.
    """
    ends, operands, places = work.ends, work.operands, work.contrast.picks.places
    anchors, d_anchors, count = ends.vectors[: 2 * edges], ends.gradients, 2 * edges
    queries, d_queries, used = work.queries

    # A node is in both of its edge's queries.
    penalty = splat(0)
    for i in range(count):
        weight = np.float32(2) * n3 * work.weights[i]
        centre = objective.centres[classes[0 if i < edges else 1]]
        penalty += start_with_n3(anchors[i], centre, weight, objective.paired, d_anchors[i])
    loss = np.float64(lane_sum(penalty))

    _make_queries(objective.make_queries, (False, anchors, operands.vectors, used, queries))
    groups = 2 if len(sets[1].offsets) else 1
    for group in range(groups):
        low, high = group * edges, count if groups == 1 else (group + 1) * edges
        for i in range(low, high):
            answer = i + edges if i < edges else i - edges
            # A sample would seldom draw a query's own anchor, which is often its hardest negative.
            places[0, i - low], places[1, i - low] = answer, i if groups == 1 else answer
        candidates = sets[groups - 1 - group]
        weights, gradients = work.weights[low:high], d_queries[low:high]
        loss += contrast(work.contrast, queries[low:high], weights, candidates, ends, gradients)
    _add_gradients(
        objective.add_gradients,
        (False, anchors, operands.vectors, used, d_queries, d_anchors, operands.gradients),
    )
    if not objective.relation_weight:
        return loss

    # A softmax over all relations and their reverses, given both ends.
    low, weights, other_ends = predicted * edges, work.weights[:edges], used[:edges]
    for i in range(edges):
        places[0, i] = places[1, i] = used[low + i]
        other_ends[i] = (1 - predicted) * edges + i
        weights[i] *= np.float32(2) * objective.relation_weight
    anchors, d_anchors = anchors[low : low + edges], d_anchors[low:]
    queries, d_queries = queries[:edges], d_queries[:edges]
    _make_queries(objective.make_queries, (True, anchors, ends.vectors, other_ends, queries))
    loss += contrast(work.contrast, queries, weights, work.candidates[2], operands, d_queries)
    _add_gradients(
        objective.add_gradients,
        (True, anchors, ends.vectors, other_ends, d_queries, d_anchors, ends.gradients),
    )
    return loss
