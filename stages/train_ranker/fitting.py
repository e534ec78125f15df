"""Fitting a ranker's weights, and finding out whether it gains on queries that it has not seen.

Each of a few networks leaves out one fold of the queries, and the ranker is their mean.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stages.core.ranker.calibration import Calibration
from stages.core.ranker.features import GAP, IS_ANCHOR
from stages.core.ranker.gathering import BY_EVIDENCE, BY_VECTORS, NO_NODE
from stages.core.ranker.network import Network, log_shares
from stages.core.ranker.weights import Weights
from stages.core.runtime.memory import blocks
from stages.core.runtime.threads import Team
from stages.train_ranker.calibrating import calibrate
from stages.train_ranker.descent import train_network
from stages.train_ranker.examples import FOLDS, Examples, Rows

# Fewer queries can show no gain. From the second count on, two folds are enough to show one.
_FEWEST_QUERIES, _MANY_QUERIES = 30, 2000
# A relation with fewer queries has only the shared weights.
_QUERIES_A_ROW = 5
_CALIBRATED_PLACES = 12
_BLOCK_QUERIES = 64


class Fitted(NamedTuple):
    """The MRRs are of left-out queries, where an answer that is off the shortlist counts as 0."""

    weights: Weights
    reorders: bool
    vectors_mrr: float
    ranker_mrr: float | None


class _Scored(NamedTuple):
    """Some queries as a network sees them. `is_anchor` marks the place of a query's own node."""

    queries: np.ndarray
    log_shares: np.ndarray
    sizes: np.ndarray
    is_anchor: np.ndarray


def _of_vectors(examples: Examples, relation_count: int) -> Weights:
    """The weights of a ranker that keeps the vectors' order."""
    count, sums, squares = examples.moments
    deviations = np.sqrt((squares / count - (sums / count) ** 2).clip(0))
    # A rare mark must not become a huge number. Only the vectors' scores have no known scale.
    least = np.where(np.arange(len(sums)) == GAP, 1e-12, 0.2)
    standard = np.array([sums / count, np.maximum(deviations, least)], np.float32)
    relations, logs = examples.rows.relations, np.log(examples.rows.answers.sum(axis=1))
    asked = np.bincount(relations, minlength=relation_count)
    totals = np.bincount(relations, logs, relation_count)
    counts = (totals + _QUERIES_A_ROW * logs.mean()) / (asked + _QUERIES_A_ROW)
    linear = np.eye(1, len(sums), GAP, np.float32)
    inner, biases = np.zeros((len(sums), 1), np.float32), np.zeros((1, 1), np.float32)
    network, rows = Network(inner, biases, biases[0], linear), np.zeros(relation_count, np.int64)
    return Weights(standard, rows, counts, network, Calibration(np.zeros(0), np.zeros(0)))


def _scored(examples: Examples, queries: np.ndarray, weights: Weights, places: int) -> _Scored:
    """Only the first `places` of each shortlist count."""
    parts = []
    for low, high in blocks(0, len(queries), _BLOCK_QUERIES):
        rows, raw = examples.rows.take(own := queries[low:high]), examples.features(own)
        features = weights.standardised(raw)
        rows.nodes[:, places:] = NO_NODE
        logits = weights.network.logits(features, weights.rows[rows.relations])
        sizes = weights.sizes(features, rows.relations)
        parts.append(
            (own, log_shares(logits, rows.nodes)[:, :-1], sizes, raw[:, :-1, IS_ANCHOR] > 0)
        )
    return _Scored(*map(np.concatenate, zip(*parts, strict=True)))


def _reciprocal_ranks(scored: _Scored, rows: Rows) -> np.ndarray:
    """For each query, their sum over its answers. Its other answers take no place."""
    order = np.argsort(-scored.log_shares, axis=1, kind="stable")
    is_listed = np.take_along_axis(scored.log_shares, order, 1) > -np.inf
    is_true = np.take_along_axis(rows.answers, order, 1) > 0
    return (is_true * is_listed / (1 + np.cumsum(~is_true, axis=1))).sum(axis=1)


def _calibration(scored: _Scored, rows: Rows, is_random: bool) -> Calibration:
    """By the best new answers, and the best of any repeats.

    Of splits that are random, the test edges pass for false answers here, whereas later lists leave
    the validation edges out. A query has about as many of those as it has answers beside a first.
    """
    shares, kept = np.where(scored.is_anchor, -np.inf, scored.log_shares), []
    for part in np.split(shares, [BY_VECTORS + BY_EVIDENCE], axis=1):
        kept.append((part > -np.inf) & ((-part).argsort(1).argsort(1) < _CALIBRATED_PLACES))
    queries, places = np.nonzero(np.hstack(kept))
    is_true, has_others = rows.answers[queries, places] > 0, rows.answers.sum(axis=1)[queries] > 1
    is_trial = ~(is_true & has_others & is_random)
    return calibrate(shares[queries, places], scored.sizes[queries], is_true, is_trial)


def _mean_of(networks: list[Network]) -> Network:
    inner, biases, outer, linear = zip(*networks, strict=True)
    share = np.float32(1 / len(networks))
    return Network(
        np.hstack(inner), np.hstack(biases), share * np.hstack(outer), np.mean(linear, 0)
    )


def fit(examples: Examples, relation_count: int, is_random: bool, seed: int, team: Team) -> Fitted:
    plain, folds = _of_vectors(examples, relation_count), examples.rows.folds
    has_row = np.bincount(examples.rows.relations, minlength=relation_count) >= _QUERIES_A_ROW
    own = replace(plain, rows=has_row * has_row.cumsum())
    left_out = np.unique(folds)[: 2 if len(examples) >= _MANY_QUERIES else FOLDS]

    def member(fold: int) -> tuple[Network, _Scored]:
        rng, others = np.random.default_rng([seed, fold]), np.flatnonzero(folds != fold)
        network = train_network(examples, others, own.standard, own.rows, rng)
        unseen, width = np.flatnonzero(folds == fold), examples.rows.nodes.shape[1]
        return network, _scored(examples, unseen, replace(own, network=network), width)

    networks, ranked = [], None
    if len(examples) >= _FEWEST_QUERIES and len(left_out) > 1:
        networks, parts = map(list, zip(*team.map(member, left_out.tolist()), strict=True))
        ranked = _Scored(*map(np.concatenate, zip(*parts, strict=True)))
    queries = ranked.queries if ranked else np.arange(len(examples))
    by_vectors, rows = _scored(examples, queries, plain, BY_VECTORS), examples.rows.take(queries)
    before, answers = _reciprocal_ranks(by_vectors, rows), float(rows.answers.sum())
    vectors_mrr, ranker_mrr = float(before.sum()) / answers, None
    if ranked:
        gains = _reciprocal_ranks(ranked, rows) - before
        ranker_mrr = vectors_mrr + float(gains.sum()) / answers
        # The gain must exceed its standard error.
        if gains.mean() > gains.std() / len(gains) ** 0.5:
            own = replace(
                own, network=_mean_of(networks), calibration=_calibration(ranked, rows, is_random)
            )
            return Fitted(own, True, vectors_mrr, ranker_mrr)
    plain = replace(plain, calibration=_calibration(by_vectors, rows, is_random))
    return Fitted(plain, False, vectors_mrr, ranker_mrr)
