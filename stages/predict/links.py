"""`gemb predict MODEL`: nearest nodes, likely tails or heads, and scores of given edges."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.graph.node_types import SIDES
from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.options import Options, one_of, within
from stages.core.runtime.threads import open_team
from stages.core.scores.function import score_of
from stages.core.scores.queries import Queries
from stages.core.tables.dialect import TextFormat
from stages.core.tables.output import TABLE_SUFFIXES, check_suffix, write_table
from stages.predict.questions import Questions, read_questions
from stages.predict.search import Found, Search

MAX_PRINTED = 1_000_000


@dataclass(frozen=True)
class PredictOptions(Options):
    near: str | None = None
    head: str | None = None
    tail: str | None = None
    queries: Path | None = None
    edges: Path | None = None
    relation: str | None = None
    side: str | None = one_of(None, SIDES.names)
    top: int | None = within(None, 1, 100_000)
    columns: str | None = None
    text: TextFormat = field(default_factory=TextFormat)
    classes: bool = False
    index_base: int | None = None

    @property
    def asked(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in ("near", "head", "tail", "queries", "edges")}


def predict_links(
    model_path: Path, graph_path: Path | None, to: Path | None, options: PredictOptions, job: Job
) -> Summary:
    _check(options, to)
    model = Model.open(model_path)
    graph = Graph.open(graph_path) if graph_path else None
    if graph:
        model.check_graph(graph)
    with open_team(job.threads) as team:
        top = min(options.top or 10, model.layout.nodes)
        answerer = _Answerer(model, Search(model, graph, top, team, job.memory), options, job)
        batches: Iterable[pa.RecordBatch] = answerer.batches()
        if not answerer.file:
            # One query's answers are few, so they are printed as well as written.
            batches = list(batches)
        summary = {"rows": write_table(to, batches, job.progress), "to": str(to)} if to else {}
        results: list[Summary] = []
        for batch in batches:
            if len(results) + len(batch) > MAX_PRINTED:
                raise InputError(
                    f"there are more than {MAX_PRINTED} results to print: give --to FILE"
                )
            results += batch.to_pylist()
    if answerer.unknown:
        job.progress.warn(
            f"{answerer.unknown} row(s) name something that the model lacks, such as "
            f"{answerer.first_unknown}: they have no score"
        )
    return {**summary, "unknown": answerer.unknown, "results": results}


def _check(options: PredictOptions, to: Path | None) -> None:
    if sum(each is not None for each in options.asked.values()) != 1:
        raise InputError("give just one of --near, --head, --tail, --queries and --edges")
    if options.near is not None and options.relation is not None:
        raise InputError("--near takes no --relation: use --head or --tail to follow one")
    if options.columns and not options.edges:
        raise InputError(
            "--columns describes the file of --edges: name a query file's columns in its header"
        )
    if to:
        check_suffix(to, TABLE_SUFFIXES)


@dataclass
class _Answerer:
    model: Model
    search: Search
    options: PredictOptions
    job: Job
    unknown: int = 0
    first_unknown: str = ""

    @property
    def file(self) -> Path | None:
        return self.options.queries or self.options.edges

    def batches(self) -> Iterator[pa.RecordBatch]:
        options, progress = self.options, self.job.progress
        if self.file:
            blocks = read_questions(
                self.file, bool(options.edges), options.columns, options.text, progress
            )
        else:
            flags = {"node": options.near, "head": options.head, "tail": options.tail}
            blocks = iter(
                [Questions({k: pa.array([v]) for k, v in flags.items() if v is not None})]
            )
        results = 1 if options.edges else self.search.top
        rows = max(1, max(self.job.memory, 64 << 20) // (64 * self.model.dim * results + 1024))
        done = 0
        for block in blocks:
            for questions in block.with_relation(options.relation).parts(rows):
                yield self._score_edges(questions) if options.edges else self._answer(questions)
                done += len(questions)
                progress.advance("predicting", done, None, "rows")
        if done == self.unknown:
            cause = f"the model lacks {self.first_unknown}" if done else "the file is empty"
            raise InputError(f"no row of {self.file} can be answered: {cause}: check the file")

    def _score_edges(self, questions: Questions) -> pa.RecordBatch:
        model = self.model
        unused = {"graph": self.search.graph, "side": self.options.side, "top": self.options.top}
        self.job.progress.no_effect("with --edges", **unused)
        numbers = {
            "head": questions.nodes(model, "head", 0),
            "relation": questions.relations(model),
            "tail": questions.nodes(model, "tail", (model.layout.types - 1)),
        }
        known = self._known(questions, numbers)
        heads, relations, tails = (column[known] for column in numbers.values())
        queries, index = Queries.distinct(heads, relations, False, model.layout.types - 1)
        scores, trained = np.zeros(len(known)), np.zeros(len(known), bool)
        scores[known] = score_of(model).pair_scores(
            queries.vectors(model)[index], model.take(tails)
        )
        trained[known] = model.trained(heads) & model.trained(tails)
        asked = {role: questions.columns[role] for role in numbers if role in questions.columns}
        answer = {"node": asked["tail"], "score": pa.array(scores, mask=~known), "trained": trained}
        return pa.record_batch({**asked, **answer})

    def _answer(self, questions: Questions) -> pa.RecordBatch:
        model = self.model
        role: str = next(role for role in ("node", "head", "tail") if role in questions.columns)
        if role == "node":
            self.job.progress.no_effect("on neighbours", graph=self.search.graph)
            side = self._near_side(questions)
        else:
            self.job.progress.no_effect("on a head or a tail", side=self.options.side)
            side = 0 if role == "head" else (model.layout.types - 1)
        numbers = {role: questions.nodes(model, role, side)}
        if role != "node":
            numbers["relation"] = questions.relations(model)
        known = np.flatnonzero(self._known(questions, numbers))
        anchors = numbers[role][known]
        if not model.trained(anchors).all():
            self.job.progress.warn("a node asked about had no training edge: expect noise")
        found = Found(known, known, np.zeros(0))
        if len(known) and role == "node":
            found = self.search.near(anchors, side)
        elif len(known):
            found = self.search.links(anchors, numbers["relation"][known], reverse=role == "tail")
        answer_side = side if role == "node" else (model.layout.types - 1) - side

        columns = {}
        if self.file:
            asked = {
                "query" if name == "node" else name: each
                for name, each in questions.columns.items()
            }
            columns = {name: each.take(known[found.queries]) for name, each in asked.items()}
        firsts = found.queries.searchsorted(found.queries)
        columns["rank"] = np.arange(1, len(found.nodes) + 1) - firsts
        columns["node"] = model.names.take(found.nodes)
        if model.types.column:
            columns["side"] = pa.repeat(SIDES.names[answer_side], len(found.nodes))
        columns["score"] = found.scores
        columns["trained"] = model.trained(found.nodes) & model.trained(anchors)[found.queries]
        return pa.record_batch(columns)

    def _near_side(self, questions: Questions) -> int:
        model = self.model
        if not model.types.column:
            self.job.progress.no_effect("unless the graph is bipartite", side=self.options.side)
            return 0
        if self.options.side:
            return SIDES.names.index(self.options.side)
        on_side = [(questions.nodes(model, "node", side) >= 0).any() for side in range(2)]
        if all(on_side):
            raise InputError("both sides of the graph have such a name: give --side head or tail")
        return int(on_side[1])

    def _known(self, questions: Questions, numbers: dict[str, np.ndarray]) -> np.ndarray:
        """Which rows the model can answer. An unknown name is an error, unless it is in a file."""
        known = np.logical_and.reduce([column >= 0 for column in numbers.values()])
        if not known.all() and not self.unknown:
            row = int(known.argmin())
            role = next(role for role, column in numbers.items() if column[row] < 0)
            self.first_unknown = f"the {role} {clip(questions.columns[role][row])}"
            if not self.file:
                raise InputError(
                    f"{self.model.path} lacks {self.first_unknown}: check spelling and case"
                )
        self.unknown += int((~known).sum())
        return known
