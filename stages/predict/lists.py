"""A loaded model's short way to the lists of a few heads, which it is asked for most often.

It serves a model of one relation, and holds the ids, the known edges and the answers' names. A
call that would bring an error or a warning is left to the long way, which has the words for those.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stages.core.graph.model import Model
from stages.core.ranker.scorer import RankedVectors, ranked_vectors
from stages.core.runtime.arrays import owners_of, pack, sorted_distinct, take_lists
from stages.core.runtime.job import Job
from stages.core.scores.known import NO_PAIRS, Window
from stages.core.scores.queries import Queries
from stages.core.scores.scorer import ModelVectors
from stages.core.scores.top import Best
from stages.predict.answers import answer_rows
from stages.predict.catalogue import Catalogue
from stages.predict.held import Held
from stages.predict.known import Known, read_known
from stages.predict.nodes import Nodes
from stages.predict.options import DEFAULT_TOP, PredictOptions
from stages.predict.ranked import Answers, Ranking, with_columns
from stages.predict.search import Batch

# More heads repay the long way's threads.
MOST_HEADS = 32
# The options that the short way can follow.
FOLLOWS = ("top", "exclude", "repeats", "fallback")
# Besides its text, an id takes this much in a dict, and a known edge this much while it is sorted.
_ID_BYTES, _EDGE_BYTES = 160, 28


class _Names(NamedTuple):
    """`heads` gives an id's row. `about` and `trained` have one row more, for an unknown id."""

    heads: dict[str, int]
    about: pa.RecordBatch
    trained: np.ndarray
    answers: pa.RecordBatch

    @classmethod
    def read(cls, model: Model, heads: range, tails: range) -> "_Names":
        nodes = Nodes(model)
        asked = np.append(np.arange(heads.start, heads.stop), nodes.stranger)
        about = nodes.describe(asked)
        ids = about.pop("node")[:-1].to_pylist()
        about = {f"head_{key}": column for key, column in about.items() if model.types.named}
        return cls(
            dict(zip(ids, range(len(ids)), strict=True)),
            pa.record_batch(about),
            nodes.trained(asked),
            pa.record_batch(model.names.describe(np.arange(tails.start, tails.stop))),
        )


@dataclass(frozen=True)
class Lists:
    """`known` has a list for each head, and then an empty one, which begin at `starts`."""

    scorer: ModelVectors
    options: PredictOptions
    first_head: int
    catalogue: Catalogue
    names: _Names
    starts: np.ndarray
    known: np.ndarray

    @classmethod
    def of(cls, held: Held, options: PredictOptions, job: Job) -> "Lists | None":
        """None if the long way must serve these options."""
        model, memory = held.model, job.memory
        if len(model.signatures.rows) != 1 or (options.fallback and model.chart is None):
            return None
        known = read_known(Nodes(model), None, held.graph, options, job)
        if known.lack or job.progress.warnings:
            return None
        heads, tails = (range(*model.layout.type_range(each)) for each in model.signatures.pairs[0])
        scorer = ModelVectors(model)
        if not (catalogue := held.catalogue(scorer, tails, memory)):
            return None
        size = _ID_BYTES * len(heads) + 4 * model.artifact.files["nodes"]["size"] + 16 * len(tails)
        if not (
            names := held.part("names", size, memory, lambda: _Names.read(model, heads, tails))
        ):
            return None
        edges = sum(map(known.graph.edge_count, known.splits)) if known.graph else 0
        size = _EDGE_BYTES * (len(heads) + edges * (1 + model.undirected))
        hidden = held.part(known.splits, size, memory, lambda: _read_hidden(known, heads))
        return cls(scorer, options, heads.start, catalogue, names, *hidden) if hidden else None

    def table(self, ids: list[str]) -> pa.RecordBatch | None:
        """None if the long way must serve these ids."""
        model, names, stranger = self.scorer.model, self.names, len(self.names.heads)
        rows = np.array([names.heads.get(each, stranger) for each in ids])
        trained, is_known = names.trained[rows], rows < stranger
        if not trained.all() and not self._get_chart(ids, is_known):
            return None
        nodes = self.first_head + rows * is_known
        anchors, queries = model.take(nodes), Queries(pack(nodes, 0), False)
        if not trained.all():
            anchors[~trained] = model.chart
        vectors = self.scorer.queries(queries, anchors)
        top = min(self.options.top or DEFAULT_TOP, len(self.catalogue.vectors))
        if ranked := ranked_vectors(model):
            best = self._ranked(ranked, rows, vectors, top)
        else:
            found = Best.empty(len(rows), top)
            self.catalogue.offer_all(
                vectors, self.starts[rows], self.starts[rows + 1], self.known, found
            )
            batch = Batch(self.scorer, queries, vectors, range(0), None, NO_PAIRS)
            best = Answers.of(batch.for_users(found))
        places, ranks = np.nonzero(is_found := best.scores > -np.inf)
        asked = {"head": pa.array([ids[each] for each in places.tolist()], pa.string())}
        asked |= _columns(names.about, rows[places])
        answers = _columns(names.answers, best.nodes[is_found] - self.catalogue.first)
        table = answer_rows(asked, ranks + 1, answers, best.scores[is_found], trained[places])
        return with_columns(table, best.probabilities[is_found]) if ranked else table

    def _ranked(
        self, ranked: RankedVectors, rows: np.ndarray, vectors: np.ndarray, top: int
    ) -> Answers:
        def search(batch: Batch, places: int) -> Best:
            best, own = (
                Best.empty(len(batch), places),
                Window.of(slice(0, len(batch)), rows, batch.hidden),
            )
            self.catalogue.offer_all(
                batch.vectors, own.starts[:-1], own.starts[1:], own.known, best
            )
            return best

        model, (starts, entries) = ranked.model, take_lists(self.starts, rows)
        anchors = np.where(rows < len(self.names.heads), self.first_head + rows, model.layout.nodes)
        hidden, tail = pack(owners_of(starts), self.known[entries]), model.signatures.pairs[0, 1]
        queries, types = Queries(pack(anchors, 0), False), range(tail, tail + 1)
        batch = Batch(ranked, queries, vectors, types, None, hidden)
        return Ranking(ranked, batch, search, None, None).answers(top)

    def _get_chart(self, ids: list[str], is_known: np.ndarray) -> bool:
        """Whether the heads with no edge do. What is no id may yet be a name, or TYPE:TEXT."""
        model = self.scorer.model
        return model.chart is not None and all(
            self.options.fallback and ":" not in ids[place] and not model.names.has_readable
            for place in np.flatnonzero(~is_known)
        )


def _columns(table: pa.RecordBatch, rows: np.ndarray) -> dict[str, pa.Array]:
    if not table.num_columns:
        return {}
    return dict(zip(table.schema.names, table.take(rows).columns, strict=True))


def _read_hidden(known: Known, heads: range) -> tuple[np.ndarray, np.ndarray]:
    """The starts and the values of each head's known answers, and of the head itself."""
    anchors, stored = np.arange(heads.start, heads.stop), known.stored()
    parts = stored.pairs(Queries(pack(anchors, 0), False)) if stored else ()
    pairs = sorted_distinct(np.concatenate([pack(anchors - heads.start, anchors), *parts]))
    window = Window.of(slice(0, len(heads) + 1), anchors, pairs)
    return window.starts, window.known
