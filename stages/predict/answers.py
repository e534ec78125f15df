"""The best answers to queries, as the rows of a table."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stages.core.ranker.scorer import ranked_vectors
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
from stages.predict.ranked import Answers, Ranking, with_columns
from stages.predict.search import Batch, Search


class _Found(NamedTuple):
    """`rows` are the queries' places in the order in which they were asked."""

    rows: np.ndarray
    ranks: np.ndarray
    nodes: np.ndarray
    scores: np.ndarray
    probabilities: np.ndarray
    reasons: np.ndarray


@dataclass
class Answerer:
    nodes: Nodes
    known: Known
    search: Search
    approximation: Approximation | None
    progress: Progress
    offer: Offer | None = None
    group: ProcessGroup = ALONE
    explain: int | None = None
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
        parts = [_Found(none, none, none, np.zeros(0), np.zeros(0), np.zeros(0, object))]
        for types, rows in self._by_answer_types(asked, np.flatnonzero(wanted)):
            if (offered := self._offered(types)) is None or len(offered):
                # A ranker has no evidence from the edges of `--with-edges`.
                is_new = np.isin(asked.anchors[rows], self.nodes.new_numbers) & model.is_ranked
                parts += [self._found(asked, rows[own], types) for own in equal_rows(is_new)]
        found = _Found(*map(np.concatenate, zip(*parts, strict=True)))
        order = found.rows.argsort(kind="stable")
        rows, ranks, nodes, scores, *about = (each[order] for each in found)
        columns = {name: column.take(rows) for name, column in asked.columns.items()}
        table = answer_rows(columns, ranks, model.names.describe(nodes), scores, trained[rows])
        if model.is_ranked and asked.relations is not None:
            return with_columns(table, about[0], about[1] if self.explain else None)
        return table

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
        scores, nodes, *about = (each[own] for each in best)
        return _Found(rows[places], ranks + 1, nodes, scores, *about)

    def _best(self, queries: Queries, types: range, are_links: bool) -> Answers:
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
        return self._on_ranks(batch) if self.group.size > 1 else self._answers(batch)

    def _answers(self, batch: Batch) -> Answers:
        is_new = batch.queries.anchors[0] in self.nodes.new_numbers
        if (
            batch.scorer.metric == "cosine"
            or is_new
            or not (ranked := ranked_vectors(self.nodes.model))
        ):
            return Answers.of(batch.for_users(self._search(batch, self.search.top)))
        ranking = Ranking(ranked, batch, self._search, self.search.team, self.explain)
        return ranking.answers(self.search.places(batch))

    def _search(self, batch: Batch, top: int) -> Best:
        search = replace(self.search, top=top)
        return self.approximation.best(search, batch) if self.approximation else search.exact(batch)

    def _on_ranks(self, batch: Batch) -> Answers:
        """Each rank searches for its share of the queries, and only rank 0 has any answers."""
        group, places = self.group, self.search.places(batch)
        rows = np.arange(*group.share.span(len(batch)))
        own = self._answers(batch.subset(rows)) if len(rows) else Answers.of(Best.empty(0, places))
        arrays = own._asdict()
        del arrays["reasons"]
        reasons = own.reasons.ravel().tolist() if self.explain else []
        parts = group.gather(Message({"reasons": reasons}, arrays))
        # A message moves only while its sender waits.
        group.broadcast(Message())
        if not group.leads:
            return Answers.of(Best.empty(len(batch), places))
        scores, nodes, probabilities = (
            np.concatenate([each.arrays[name] for each in parts]) for name in arrays
        )
        found = Answers.of(Best(scores, nodes))._replace(probabilities=probabilities)
        if self.explain:
            lists = np.fromiter((own for each in parts for own in each.fields["reasons"]), object)
            found = found._replace(reasons=lists.reshape(nodes.shape))
        return found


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
