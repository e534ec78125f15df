"""What the network sees of each shortlisted candidate. The columns are part of a stored ranker."""

from typing import NamedTuple

import numpy as np

from stages.core.graph.model import Model
from stages.core.ranker.gathering import BY_VECTORS, COUNT, NO_NODE, SUM, TALLIES
from stages.core.ranker.links import Links, reverse_of, span_of
from stages.core.runtime.jit import inner, lean_kernel
from stages.core.scores.function import score_of
from stages.core.scores.rank_kernels import exact_score

# A candidate is compared with so many known answers, the latest if there are times.
_COMPARED = 8
# The columns of the query, then of a candidate's vector and its edges, and then the tallies.
_IS_NONE, KNOWN, DEGREE, _LEAD, _TOP_SCORE, _IDLE = range(6)
GAP, _RANK, _LIKE_ANCHOR, _MOST_LIKE, _MEAN_LIKE, _LIKE_LATEST, IS_ANCHOR = range(6, 13)
_OWN_DEGREE, _ANSWERED, _NEVER, _AGE, _TREND = range(13, 18)
# The trend counts a candidate's edges within these ages.
_TREND_AGES = (0.01, 0.04, 0.15)
FIRST_TALLY = _TREND + len(_TREND_AGES)
# A kind's tallies, and its sum as a share of the shortlist's largest.
KIND_COLUMNS = TALLIES + 1
# Evidence is on a logarithmic scale above this strength.
_FAINT = 0.005


class Described(NamedTuple):
    """A row for each query. `features` has one more place, the last, for "none of these"."""

    nodes: np.ndarray
    vector_scores: np.ndarray
    features: np.ndarray


def describe(
    model: Model,
    links: Links,
    queries: np.ndarray,
    vectors: np.ndarray,
    nodes: np.ndarray,
    tallies: np.ndarray,
) -> Described:
    """`queries` has rows of anchor and relation, and `tallies` only the kinds that are in use."""
    count, width = nodes.shape
    features = np.zeros((count, width + 1, FIRST_TALLY + tallies.shape[2] * KIND_COLUMNS), "f4")
    firsts, known = links.spans(*queries.T)
    compared = np.arange(_COMPARED)
    answers = links.neighbours.take(firsts[:, None] + compared, mode="clip")
    anchors = np.where(links.degrees(queries[:, 0]) > 0, queries[:, 0], NO_NODE)
    wanted = np.c_[nodes, anchors, np.where(compared < known[:, None], answers, NO_NODE)]
    distinct, places = np.unique(wanted.clip(0), return_inverse=True)
    places = np.where(wanted == NO_NODE, NO_NODE, places.reshape(wanted.shape))
    scores, table = np.full(nodes.shape, -np.inf), model.take(distinct)
    tastes = np.ascontiguousarray(table[:, : model.dim - model.bias_floats])
    _compare(table, tastes, places, vectors, score_of(model).distance, scores, features)
    _look_up(links, queries, nodes, features)

    top = scores[:, :BY_VECTORS].max(axis=1, keepdims=True)
    top[np.isinf(top)] = 0
    gaps = np.where(nodes == NO_NODE, 0, scores - top)
    features[:, :-1, GAP], features[..., _TOP_SCORE] = gaps, top
    features[..., _LEAD] = gaps[:, 1:BY_VECTORS].mean(axis=1, keepdims=True)
    features[:, :-1, _RANK] = np.log1p(np.arange(width).clip(max=BY_VECTORS))
    features[..., KNOWN] = np.log1p(known)[:, None]
    features[..., DEGREE] = np.log1p(links.degrees(queries[:, 0]))[:, None]
    features[:, -1, _IS_NONE] = 1

    by_kind = features[:, :-1, FIRST_TALLY:].reshape(count, width, -1, KIND_COLUMNS, copy=False)
    sums = tallies[..., SUM]
    by_kind[..., TALLIES] = sums / (sums.max(axis=1, keepdims=True) + np.float32(_FAINT))
    units = np.where(np.arange(TALLIES) == COUNT, 1, 1 / _FAINT).astype(np.float32)
    by_kind[..., :TALLIES] = np.log(1 + tallies * units)
    return Described(nodes, scores, features)


@inner
def _dot(left: np.ndarray, right: np.ndarray) -> np.float32:
    total = np.float32(0)
    for k in range(len(left)):
        total += left[k] * right[k]
    return total


@lean_kernel
def _compare(
    table: np.ndarray,
    tastes: np.ndarray,
    places: np.ndarray,
    vectors: np.ndarray,
    distance: bool,
    scores: np.ndarray,
    features: np.ndarray,
) -> None:
    """`places` has the rows of the candidates, of the anchor and of the known answers."""
    width = scores.shape[1]
    for query in range(len(scores)):
        for place in range(width):
            if places[query, place] != NO_NODE:
                candidate = table[places[query, place]]
                scores[query, place] = exact_score(vectors[query], candidate, distance)
    # `tastes` may be `table` itself, so this comes second.
    for row in tastes:
        scale = np.float32(1) / np.sqrt(_dot(row, row) + np.float32(1e-30))
        for k in range(len(row)):
            row[k] *= scale
    for query in range(len(scores)):
        rows = places[query]
        for place in range(width):
            if rows[place] == NO_NODE:
                continue
            own, out, count = tastes[rows[place]], features[query, place], 0
            if rows[width] != NO_NODE:
                out[_LIKE_ANCHOR] = _dot(own, tastes[rows[width]])
            for other in rows[width + 1 :]:
                if other != NO_NODE and other != rows[place]:
                    cosine = _dot(own, tastes[other])
                    out[_LIKE_LATEST] = out[_LIKE_LATEST] if count else cosine
                    out[_MOST_LIKE] = max(out[_MOST_LIKE], cosine)
                    out[_MEAN_LIKE] += cosine
                    count += 1
            out[_MEAN_LIKE] /= max(count, 1)


@inner
def _age(links: Links, low: int, high: int) -> float:
    """The logarithm of the age of a group's latest edge."""
    return np.log(1e-3 + links.ages[low]) if len(links.ages) and low < high else 0


@lean_kernel
def _look_up(links: Links, queries: np.ndarray, nodes: np.ndarray, features: np.ndarray) -> None:
    for query in range(len(queries)):
        anchor, relation = queries[query, 0], queries[query, 1]
        low, high = span_of(links, anchor, relation)
        idle = _age(links, low, high)
        for place in range(features.shape[1]):
            features[query, place, _IDLE] = idle
        for place in range(nodes.shape[1]):
            node, out = np.int64(nodes[query, place]), features[query, place]
            if node != NO_NODE:
                low, high = span_of(links, node, reverse_of(links, relation))
                groups = links.first_groups[node : node + 2]
                out[_OWN_DEGREE] = np.log1p(links.starts[groups[1]] - links.starts[groups[0]])
                out[_ANSWERED], out[_NEVER] = np.log1p(high - low), low == high
                out[_AGE] = _age(links, low, high)
                for at in range(len(_TREND_AGES) if len(links.ages) else 0):
                    recent = np.searchsorted(links.ages[low:high], np.float32(_TREND_AGES[at]))
                    out[_TREND + at] = np.log1p(recent)
                out[IS_ANCHOR] = node == anchor
