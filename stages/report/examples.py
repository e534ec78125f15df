"""A few of a model's answers, by name, as `predict` would give them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.graph.adjacency import Adjacency
from stages.core.graph.graph import SCAN_EDGES, Graph
from stages.core.graph.model import Model
from stages.core.graph.names import shown_names
from stages.core.runtime.arrays import pack, unpack
from stages.core.runtime.job import Job, Progress, Summary
from stages.core.runtime.threads import Team
from stages.core.scores.known import NO_PAIRS, KnownEdges
from stages.core.scores.queries import Queries
from stages.core.scores.question import Question
from stages.core.tables.times import format_time
from stages.predict.answers import Answerer
from stages.predict.asking import Asked
from stages.predict.known import Known
from stages.predict.nodes import Nodes
from stages.predict.search import Search
from stages.report import page
from stages.report.node_map import best_connected

_EXAMPLES = 6
_ANSWERS = 5
# The most recommended items are counted in the lists of so many users.
_USERS = 1000
_LIST_LENGTH = 10


@dataclass(frozen=True)
class Examples:
    """`graph` is the one that the model was trained on. Its `scores` set the question."""

    model: Model
    graph: Graph | None
    scores: Summary
    team: Team
    job: Job

    def parts(self) -> Iterator[str]:
        if not self.graph or self.model.target:
            yield page.paragraph("The most similar nodes to some of the best-connected ones.")
            yield page.grid(self._neighbours())
            return
        splits = [each for each in ("test", "valid") if self.graph.edge_count(each)]
        marks = " A tick marks a true edge that was held out of training." if splits else ""
        yield page.paragraph(
            "The best answers to questions that were picked at random, leaving out the edges that "
            f"the model was trained on.{marks}"
        )
        yield page.grid(self._links(self.graph, self._question(self.graph), splits))

    def most_recommended(self) -> Iterator[str]:
        if not self.graph or self.model.target:
            return
        question = self._question(self.graph)
        if not question.is_log or question.direction == "heads":
            return
        # Within a type nodes are in random order.
        users = np.arange(*self.model.layout.type_range(question.ends[0, 0]))
        users = users[:: -(-len(users) // _USERS)]
        relations = np.full(len(users), question.relation or 0)
        table = self._table(users, relations, reverse=False, top=_LIST_LENGTH)
        if not table.num_rows:
            return
        ids, lists = table["node"].to_pylist(), len(table["row"].unique())
        names = dict(zip(ids, shown_names(_columns(table)), strict=True))
        counts = Counter(ids)
        yield page.paragraph(
            f"The top {_LIST_LENGTH} lists of {lists:,} users hold {len(counts):,} different items."
        )
        rows = [[names[id], f"{count / lists:.1%}"] for id, count in counts.most_common(20)]
        yield page.table(["Item", "Share of the lists"], rows)

    def _question(self, graph: Graph) -> Question:
        return Question.of(graph, self.scores.get("relation"), self.scores.get("direction", "both"))

    def _neighbours(self) -> Iterator[str]:
        anchors = best_connected(self.model)[:_EXAMPLES]
        answers = self._answers(anchors, None, reverse=False)
        for (title, kind), found in zip(self._titles(anchors), answers, strict=True):
            kinds = found["type"].to_pylist() if "type" in found else [""] * len(found["node"])
            items = zip(shown_names(found), kinds, strict=True)
            yield page.list_card(title, kind, [(item, False) for item in items])

    def _links(self, graph: Graph, question: Question, splits: list[str]) -> Iterator[str]:
        model, reverse = self.model, question.direction == "heads"
        if not len(edges := _some_edges(graph, question, splits or ["train"])):
            return
        anchors, relations, truths = edges.T[::-1] if reverse else edges.T
        queries, index = Queries.distinct(anchors, relations, reverse)
        pairs = KnownEdges(graph, tuple(splits), self.job).pairs(queries)
        owners, held_out = unpack(np.concatenate([NO_PAIRS, *pairs]))
        titles, answers = self._titles(anchors), self._answers(anchors, relations, reverse)
        for row, answer_type in enumerate(model.layout.type_of(truths).tolist()):
            found, type_name = answers[row], model.types.names[answer_type]
            nodes = model.names.find(found["node"], answer_type)
            is_true = np.isin(nodes, held_out[owners == index[row]])
            items = list(zip(_with_reasons(found), is_true.tolist(), strict=True))
            if model.types.named:
                # A relation with answers of several types has a list for each.
                kinds = found["type"].to_pylist()
                items = [item for item, kind in zip(items, kinds, strict=True) if kind == type_name]
            title, kind = titles[row]
            is_plain = model.relation_count == 1 and not model.types.named
            relation = "links to" if is_plain else model.relation_names[relations[row]].as_py()
            ends = [kind or title, f"which {type_name}?" if model.types.named else "what?"]
            note = f" → {relation} → ".join(ends[::-1] if reverse else ends)
            has_history = graph.signatures.is_log or graph.has_times()
            relation_row = relations[row] + reverse * graph.reverse_offset
            history = self._history(graph, anchors[row], relation_row) if has_history else None
            yield page.list_card(title, note, items, history)

    def _history(self, graph: Graph, node: int, relation: int) -> tuple[str, list[page.Cell]]:
        """A title, and the last few of a node's training edges, the latest first."""
        items, times, count = np.zeros(0, np.int64), np.zeros(0, np.int64), 0
        for entries in Adjacency.of(graph, "train", self.job).entries(np.array([node])):
            own = entries.relations == relation
            when = np.zeros(len(own), np.int64) if entries.times is None else entries.times
            items, times = np.append(items, entries.neighbours[own]), np.append(times, when[own])
            latest = np.argsort(-times, kind="stable")[:_ANSWERS]
            items, times, count = items[latest], times[latest], count + int(own.sum())
        names, title = self.model.names.shown(items), f"History: {len(items)} of {count:,}"
        if not graph.has_times():
            return title, list(names)
        dates = map(format_time, times.tolist())
        return f"{title}, latest first", list(zip(names, dates, strict=True))

    def _titles(self, nodes: np.ndarray) -> list[tuple[str, str]]:
        """Each node's name, and its type if the user named that."""
        types = self.model.types
        kinds = [types.names[each] * types.named for each in self.model.layout.type_of(nodes)]
        return list(zip(self.model.names.shown(nodes), kinds, strict=True))

    def _answers(
        self, anchors: np.ndarray, relations: np.ndarray | None, reverse: bool
    ) -> list[dict[str, pa.Array]]:
        """The columns that `predict` gives for each anchor."""
        table = self._table(anchors, relations, reverse, _ANSWERS, explain=1)
        return [_columns(table.filter(pc.equal(table["row"], row))) for row in range(len(anchors))]

    def _table(
        self,
        anchors: np.ndarray,
        relations: np.ndarray | None,
        reverse: bool,
        top: int,
        explain: int | None = None,
    ) -> pa.RecordBatch:
        model, rows = self.model, pa.array(range(len(anchors)))
        known = Known(self.graph, "train", np.zeros((0, 3), int), model.undirected, self.job)
        search = Search(top, self.team, self.job.memory)
        answerer = Answerer(Nodes(model), known, search, None, Progress(), explain=explain)
        return answerer.table(Asked(anchors, relations, reverse, {"row": rows}, None))


def _columns(table: pa.RecordBatch) -> dict[str, pa.Array]:
    return dict(zip(table.schema.names, table.columns, strict=True))


def _with_reasons(found: dict[str, pa.Array]) -> list[page.Cell]:
    """Each answer's name, with a ranker's probability and strongest reason."""
    if "reasons" not in found:
        return list(shown_names(found))
    about = (found[key].to_pylist() for key in ("probability", "reasons"))
    return [
        (name, f"{probability:.0%}: {reasons[0]}")
        for name, probability, reasons in zip(shown_names(found), *about, strict=True)
    ]


def _some_edges(graph: Graph, question: Question, splits: list[str]) -> np.ndarray:
    """A few random edges between trained nodes, of as many relations as there are."""
    edges = question.select(np.vstack([graph.sample(split, SCAN_EDGES) for split in splits]))
    edges = np.random.default_rng(0).permutation(edges[graph.trained(edges[:, ::2]).all(axis=1)])
    anchors = edges[:, 2 if question.direction == "heads" else 0]
    edges = edges[np.sort(np.unique(pack(anchors, edges[:, 1]), return_index=True)[1])]
    is_first = np.isin(np.arange(len(edges)), np.unique(edges[:, 1], return_index=True)[1])
    return edges[np.argsort(~is_first, kind="stable")[:_EXAMPLES]]
