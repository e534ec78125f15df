"""The best answers to queries, as the rows of a table."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stages.core.runtime.arrays import equal_rows, pack, sorted_distinct
from stages.core.runtime.errors import clip, clip_all
from stages.core.runtime.job import Progress
from stages.core.runtime.message import Message
from stages.core.runtime.mpi.group import ALONE, ProcessGroup
from stages.core.scores.queries import Queries
from stages.core.scores.scorer import ModelVectors
from stages.core.scores.top import Best
from stages.predict.approximate import Approximation
from stages.predict.asking import Asked
from stages.predict.known import Known
from stages.predict.nodes import Nodes
from stages.predict.offer import Offer
from stages.predict.search import Batch, Search


class _Found(NamedTuple):
    """`rows` are the queries' places in the order in which they were asked."""

    rows: np.ndarray
    ranks: np.ndarray
    nodes: np.ndarray
    scores: np.ndarray


@dataclass
class Answerer:
    nodes: Nodes
    known: Known
    search: Search
    approximation: Approximation | None
    progress: Progress
    offer: Offer | None = None
    group: ProcessGroup = ALONE
    untrained_queries: int = 0
    chart_queries: int = 0

    def table(self, asked: Asked) -> pa.RecordBatch:
        model, trained = self.nodes.model, self.nodes.trained(asked.anchors)
        wanted = self.nodes.is_meaningful(asked.anchors)
        get_chart = self.nodes.get_chart(asked.anchors)
        if asked.relations is None:
            # The chart says nothing of whom a user is like.
            wanted &= ~get_chart
        self.chart_queries += int((wanted & get_chart).sum())
        self.untrained_queries += int((~wanted).sum())
        none = np.zeros(0, np.int64)
        parts = [_Found(none, none, none, np.zeros(0))]
        for types, rows in self._by_answer_types(asked, np.flatnonzero(wanted)):
            if (offered := self._offered(types)) is None or len(offered):
                parts.append(self._found(asked, rows, types))
        found = _Found(*map(np.concatenate, zip(*parts, strict=True)))
        order = found.rows.argsort(kind="stable")
        rows, ranks, nodes, scores = (each[order] for each in found)
        columns = {name: column.take(rows) for name, column in asked.columns.items()}
        return answer_rows(columns, ranks, model.names.describe(nodes), scores, trained[rows])

    def _offered(self, types: range) -> np.ndarray | None:
        return self.offer.of(types) if self.offer else None

    def _by_answer_types(
        self, asked: Asked, rows: np.ndarray
    ) -> Iterator[tuple[range, np.ndarray]]:
        """The rows that one search can serve, with the types that it ranks together."""
        model, anchor_types = self.nodes.model, self.nodes.types(asked.anchors[rows])
        if asked.relations is None:
            if asked.answer_type is None and model.types.are_sides:
                for own in equal_rows(anchor_types):
                    yield _only(anchor_types[own[0]]), rows[own]
            elif len(rows):
                every_type = range(model.layout.types)
                yield every_type if asked.answer_type is None else _only(asked.answer_type), rows
            return
        by_type: dict[int, list[np.ndarray]] = {}
        for own in equal_rows(pack(asked.relations[rows], anchor_types)):
            relation = int(asked.relations[rows[own[0]]])
            types = model.signatures.answer_types(relation, asked.reverse, anchor_types[own[0]])
            if asked.answer_type in types:
                types = [asked.answer_type]
            if len(types) > 1:
                self.progress.note(
                    f"the relation {clip(model.relation_names[relation])} has answers of the types "
                    f"{clip_all(model.types.names[each] for each in types)}, and training never "
                    "compared their scores: each type is ranked by itself"
                )
            for type in types:
                by_type.setdefault(type, []).append(rows[own])
        for type in sorted(by_type):
            yield _only(type), np.concatenate(by_type[type])

    def _found(self, asked: Asked, rows: np.ndarray, types: range) -> _Found:
        relations = np.zeros_like(rows) if asked.relations is None else asked.relations[rows]
        queries, index = Queries.distinct(asked.anchors[rows], relations, asked.reverse)
        best = self._best(queries, types, are_links=asked.relations is not None)
        places, ranks = np.nonzero((best.scores > -np.inf)[index])
        own = index[places], ranks
        return _Found(rows[places], ranks + 1, best.nodes[own], best.scores[own])

    def _best(self, queries: Queries, types: range, are_links: bool) -> Best:
        model = self.nodes.model
        scorer = ModelVectors(model, cosine=not are_links)
        vectors = scorer.queries(queries, self.nodes.vectors(queries.anchors))
        # A node is never its own answer.
        hidden, known = pack(np.arange(len(queries)), queries.anchors), None
        if are_links:
            listed = queries.answers_in(self.known.listed, model.undirected)
            hidden = sorted_distinct(np.concatenate([hidden, listed]))
            # New nodes have no edge in the graph, so they are answered without it.
            known = self.known.stored() if queries.anchors[0] < model.layout.nodes else None
        batch = Batch(scorer, queries, vectors, types, known, hidden, self._offered(types))
        return batch.for_users(
            self._on_ranks(batch) if self.group.size > 1 else self._search(batch)
        )

    def _search(self, batch: Batch) -> Best:
        if self.approximation:
            return self.approximation.best(self.search, batch)
        return self.search.exact(batch)

    def _on_ranks(self, batch: Batch) -> Best:
        """Each rank searches for its share of the queries, and only rank 0 has any answers."""
        group, places = self.group, self.search.places(batch)
        rows = np.arange(*group.share.span(len(batch)))
        own = self._search(batch.subset(rows)) if len(rows) else Best.empty(0, places)
        parts = [each.arrays.values() for each in group.gather(Message(arrays=own._asdict()))]
        # A message moves only while its sender waits.
        group.broadcast(Message())
        if not group.leads:
            return Best.empty(len(batch), places)
        return Best(*map(np.concatenate, zip(*parts, strict=True)))


def answer_rows(
    asked: dict[str, pa.Array],
    ranks: np.ndarray,
    answers: dict[str, pa.Array],
    scores: np.ndarray,
    trained: np.ndarray,
) -> pa.RecordBatch:
    return pa.record_batch({**asked, "rank": ranks, **answers, "score": scores, "trained": trained})


def _only(node_type: int) -> range:
    return range(node_type, node_type + 1)
