"""The validation queries with their shortlists and true answers, on which a ranker is fitted."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.ranker.evidence_source import EvidenceSource
from stages.core.ranker.gathering import NO_NODE
from stages.core.runtime.arrays import equal_rows, pack, sorted_distinct, unpack
from stages.core.runtime.job import Job
from stages.core.runtime.memory import blocks
from stages.core.runtime.threads import Team
from stages.core.scores.held_out import FEWEST_EDGES, Protocol, batches
from stages.core.scores.known import NO_PAIRS, KnownEdges
from stages.core.scores.queries import Queries
from stages.core.scores.scorer import ModelVectors
from stages.core.storage.hashing import mix
from stages.core.storage.spill import Scratch, Stored

_MOST_EDGES = 20_000
# Edges times candidates, which bounds the time of the vectors' scans.
_MOST_SCORES = 2 * 10**9
_BATCH_ANSWERS = 8192
# A log's users are what it is asked about, so only one item in so many is a query.
_ITEMS_A_QUERY = 8
FOLDS = 5


class Rows(NamedTuple):
    """A row for each query. `answers` counts the true ones at each place, and then off the list."""

    nodes: np.ndarray
    answers: np.ndarray
    relations: np.ndarray
    folds: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Rows":
        return Rows(*(column[rows] for column in self))


@dataclass(frozen=True)
class Examples:
    """The features lie in a scratch file. `moments` has their count, sums and sums of squares."""

    rows: Rows
    moments: np.ndarray
    scratch: Scratch
    stored: list[Stored]
    places: np.ndarray

    def __len__(self) -> int:
        return len(self.places)

    def features(self, queries: np.ndarray) -> np.ndarray:
        block, row = self.places[queries].T.tolist()
        arrays = [self.stored[each] for each in block]
        flat = self.scratch.gather(arrays, row, [each + 1 for each in row])
        return flat.reshape(len(queries), self.rows.answers.shape[1], -1)


def _questions(
    graph: Graph, source: EvidenceSource, job: Job
) -> Iterator[tuple[Queries, range, np.ndarray]]:
    """Queries, the nodes of one type, and all pairs of these that validation has."""
    layout, valid = graph.layout, KnownEdges(graph, ("valid",), job)
    most = int(np.clip(_MOST_SCORES // max(layout.sizes), FEWEST_EDGES, _MOST_EDGES))
    protocol, done = Protocol.choose(graph, "valid", "full", most_edges=most), 0
    for batch in batches(graph, protocol, _BATCH_ANSWERS):
        queries = batch.queries
        if queries.reverse and protocol.question.is_log:
            queries = queries[::_ITEMS_A_QUERY]
        pairs = sorted_distinct(np.concatenate([NO_PAIRS, *valid.pairs(queries)]))
        if "repeats" not in source.kinds:
            pairs = np.setdiff1d(pairs, source.known(queries), assume_unique=True)
        # An untrained node gets no list, but it must serve if there is no other.
        is_listed = source.model.is_meaningful(queries.anchors)[unpack(pairs)[0]]
        pairs = pairs[is_listed] if is_listed.any() else pairs
        owners, answers = unpack(pairs)
        for own in equal_rows(types := layout.type_of(answers)):
            asked, index = np.unique(owners[own], return_inverse=True)
            yield (
                queries[asked],
                range(*layout.type_range(types[own[0]])),
                pack(index, answers[own]),
            )
        done += int(batch.repeats.sum())
        job.progress.advance("gathering evidence", done, 2 * protocol.edges, "answers")


def gather_examples(
    graph: Graph, source: EvidenceSource, scratch: Scratch, team: Team, job: Job
) -> Examples | None:
    """None if every validation edge is a repeat, and those are left out."""
    found = []
    for queries, span, pairs in _questions(graph, source, job):
        found += _described(queries, span, pairs, source, scratch, team, job)
    if not found:
        return None
    rows, moments, stored = zip(*found, strict=True)
    places = [(block, row) for block, each in enumerate(stored) for row in range(each.rows)]
    whole = Rows(*map(np.concatenate, zip(*rows, strict=True)))
    return Examples(whole, np.sum(moments, axis=0), scratch, list(stored), np.array(places))


def _described(
    queries: Queries,
    span: range,
    pairs: np.ndarray,
    source: EvidenceSource,
    scratch: Scratch,
    team: Team,
    job: Job,
) -> list[tuple[Rows, np.ndarray, Stored]]:
    vectors = ModelVectors(source.model).queries(queries)
    best = source.by_vectors(queries, vectors, span, team, job.memory // 2)
    counts = np.bincount(unpack(pairs)[0])

    def describe(rows: slice) -> tuple[Rows, np.ndarray, Stored]:
        nodes, _, features = source.described(queries[rows], vectors[rows], span, best.take(rows))
        listed = pack(np.arange(rows.start, rows.stop)[:, None], nodes.clip(0))
        is_true = (pairs.take(pairs.searchsorted(listed), mode="clip") == listed) & (
            nodes != NO_NODE
        )
        answers = np.c_[is_true, counts[rows] - is_true.sum(axis=1)].astype(np.float32)
        anchors, relations = source.rows_of(queries[rows]).T
        folds = mix(anchors.astype(np.uint64)) % np.uint64(FOLDS)
        sample = features[::4][np.c_[nodes != NO_NODE, np.ones(len(nodes), bool)][::4]].astype(
            float
        )
        moments = [np.full(sample.shape[1], len(sample)), sample.sum(0), np.square(sample).sum(0)]
        stored = scratch.put(features.reshape(len(nodes), -1))
        return Rows(nodes, answers, relations, folds), np.array(moments), stored

    parts = (slice(*each) for each in blocks(0, len(queries), source.block_queries))
    return list(team.map(describe, parts))
