"""A few of a model's answers, by name, as `predict` would give them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.graph.graph import SCAN_EDGES, Graph
from stages.core.graph.model import Model
from stages.core.runtime.arrays import pack, unpack
from stages.core.runtime.job import Job, Progress, Summary
from stages.core.runtime.threads import Team
from stages.core.scores.known import NO_PAIRS, KnownEdges
from stages.core.scores.queries import Queries
from stages.core.scores.question import Question
from stages.predict.answers import Answerer
from stages.predict.asking import Asked
from stages.predict.known import Known
from stages.predict.nodes import Nodes
from stages.predict.search import Search
from stages.report import page
from stages.report.node_map import best_connected
from stages.report.words import node_names, shown_names

_EXAMPLES = 6
_ANSWERS = 5


@dataclass(frozen=True)
class Examples:
    """`graph` is the one that the model was trained on."""

    model: Model
    graph: Graph | None
    team: Team
    job: Job

    def parts(self, scores: Summary) -> Iterator[str]:
        """The examples ask the question of the model's `scores`, if it has any."""
        if not self.graph or self.model.classes:
            yield page.paragraph("The most similar nodes to some of the best-connected ones.")
            yield page.grid(self._neighbours())
            return
        question = Question.of(self.graph, scores.get("relation"), scores.get("direction", "both"))
        splits = [each for each in ("test", "valid") if self.graph.edge_count(each)]
        marks = " A tick marks a true edge that was held out of training." if splits else ""
        yield page.paragraph(
            "The best answers to questions that were picked at random, leaving out the edges that "
            f"the model was trained on.{marks}"
        )
        yield page.grid(self._links(self.graph, question, splits))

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
            items = list(zip(shown_names(found), is_true.tolist(), strict=True))
            if model.types.named:
                # A relation with answers of several types has a list for each.
                kinds = found["type"].to_pylist()
                items = [item for item, kind in zip(items, kinds, strict=True) if kind == type_name]
            title, kind = titles[row]
            is_plain = model.relation_count == 1 and not model.types.named
            relation = "links to" if is_plain else model.relation_names[relations[row]].as_py()
            ends = [kind or title, f"which {type_name}?" if model.types.named else "what?"]
            note = f" → {relation} → ".join(ends[::-1] if reverse else ends)
            yield page.list_card(title, note, items)

    def _titles(self, nodes: np.ndarray) -> list[tuple[str, str]]:
        """Each node's name, and its type if the user named that."""
        types = self.model.types
        kinds = [types.names[each] * types.named for each in self.model.layout.type_of(nodes)]
        return list(zip(node_names(self.model, nodes), kinds, strict=True))

    def _answers(
        self, anchors: np.ndarray, relations: np.ndarray | None, reverse: bool
    ) -> list[dict[str, pa.Array]]:
        """The columns that `predict` gives for each anchor."""
        model, rows = self.model, pa.array(range(len(anchors)))
        known = Known(self.graph, "train", np.zeros((0, 3), int), model.undirected, self.job)
        search = Search(_ANSWERS, self.team, self.job.memory)
        answerer = Answerer(Nodes(model), known, search, None, Progress())
        table = answerer.table(Asked(anchors, relations, reverse, {"row": rows}, None))
        parts = (table.filter(pc.equal(table["row"], row)) for row in rows)
        return [dict(zip(part.schema.names, part.columns, strict=True)) for part in parts]


def _some_edges(graph: Graph, question: Question, splits: list[str]) -> np.ndarray:
    """A few random edges between trained nodes, of as many relations as there are."""
    edges = question.select(np.vstack([graph.sample(split, SCAN_EDGES) for split in splits]))
    edges = np.random.default_rng(0).permutation(edges[graph.trained(edges[:, ::2]).all(axis=1)])
    anchors = edges[:, 2 if question.direction == "heads" else 0]
    edges = edges[np.sort(np.unique(pack(anchors, edges[:, 1]), return_index=True)[1])]
    is_first = np.isin(np.arange(len(edges)), np.unique(edges[:, 1], return_index=True)[1])
    return edges[np.argsort(~is_first, kind="stable")[:_EXAMPLES]]
