"""`gemb predict MODEL`: nearest nodes, likely tails or heads, and scores of given edges."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from stages.core.graph.edge_files import EdgeFlags
from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.ranker.scorer import QUERY_BYTES
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.memory import part_rows
from stages.core.runtime.message import Message
from stages.core.runtime.mpi.group import ALONE, Launch, ProcessGroup
from stages.core.runtime.options import refuse
from stages.core.runtime.threads import Team, open_team
from stages.core.scores.scorer import ModelVectors
from stages.core.storage.store import INDEXES
from stages.core.tables.output import TABLE_SUFFIXES, check_suffix, printable, write_table
from stages.families.common.new_nodes.embedder import Embedder
from stages.predict.answers import Answerer
from stages.predict.approximate import Approximation
from stages.predict.asking import Asked, Asker
from stages.predict.catalogue import Catalogue
from stages.predict.edges import score_edges
from stages.predict.encoder import Encoder
from stages.predict.held import Held
from stages.predict.index import Indexes, import_faiss
from stages.predict.known import Known, read_known
from stages.predict.nodes import Nodes, read_nodes
from stages.predict.offer import Offer
from stages.predict.options import DEFAULT_TOP, PredictOptions
from stages.predict.questions import QuestionFile, Questions
from stages.predict.search import Search

MAX_PRINTED = 1_000_000
_PART_ROWS = 1 << 17
_PART_ANSWERS = 1 << 22


def predict_links(
    model_path: Path,
    graph_path: Path | None,
    to: Path | None,
    options: PredictOptions,
    job: Job,
    group: ProcessGroup | Launch = ALONE,
) -> Summary:
    if to:
        check_suffix(to, TABLE_SUFFIXES)
    model, graph = Model.open(model_path), Graph.open(graph_path) if graph_path else None
    if isinstance(group, Launch):
        return group.start()
    if group.size > 1:
        job = _agreed(model, options, job, group)
    with _open_run(model, graph, options, job, group=group) as run:
        batches: Iterable[pa.RecordBatch] = run.batches()
        if not group.leads:
            return {"rows": sum(map(len, batches))}
        if run.by_flags:
            # These answers are few, so they are printed as well as written.
            batches = list(batches)
        summary = {}
        if to:
            is_text = to.suffix.lower() in (".tsv", ".csv") and options.explain
            written = map(_with_reasons_joined, batches) if is_text else batches
            summary = {"rows": write_table(to, written, job.progress), "to": str(to)}
        results: list[Summary] = []
        for batch in batches:
            if len(results) + len(batch) > MAX_PRINTED:
                raise InputError(
                    f"there are more than {MAX_PRINTED} results to print: give --to FILE"
                )
            results += printable(batch, job.progress).to_pylist()
    return {**summary, **run.summary, "results": results}


def _with_reasons_joined(batch: pa.RecordBatch) -> pa.RecordBatch:
    if (index := batch.schema.get_field_index("reasons")) < 0:
        return batch
    return batch.set_column(index, "reasons", pc.binary_join(batch["reasons"], "; "))


def answer_table(
    model: Model,
    graph: Graph | None,
    options: PredictOptions,
    job: Job,
    held: Held | None = None,
) -> tuple[pa.Table, Summary]:
    """The rows that `--to` would hold, and the rest of the result. A loaded model is `held`."""
    with _open_run(model, graph, options, job, held) as run:
        table = pa.Table.from_batches(list(run.batches()))
    return table, job.result(run.summary)


def _agreed(model: Model, options: PredictOptions, job: Job, group: ProcessGroup) -> Job:
    """All ranks must cut the same queries into the same parts, and so take the least memory."""
    if len(set(group.all_gather(repr((model.artifact.fingerprint, options))))) > 1:
        raise InputError(
            "the ranks have different models or options: give all one command and a shared "
            f"{model.path} or, for a run on each, give --workers 1"
        )
    return group.with_least_memory(job)


def _check(options: PredictOptions) -> None:
    if len(options.asked) != 1 and (options.asked or not options.with_edges):
        raise InputError("give just one of --near, --head, --tail, --queries, --edges and --all")
    if options.relation is not None and (options.near or options.neighbours):
        flag = "--near" if options.near else "--neighbours"
        raise InputError(f"{flag} takes no --relation: use --head or --tail to follow one")
    if options.columns and not options.files:
        raise InputError(
            "--columns describes a file of edges or queries, and there is none: drop it"
        )
    if options.neighbours and set(options.asked) - {"all"}:
        raise InputError("--neighbours goes with --all: for single nodes, use --near")
    refuse("a MODEL's links", unlabelled=options.unlabelled)


@contextmanager
def _open_run(
    model: Model,
    graph: Graph | None,
    options: PredictOptions,
    job: Job,
    held: Held | None = None,
    group: ProcessGroup = ALONE,
) -> Iterator["_Run"]:
    _check(options)
    if options.fallback and model.chart is None:
        raise InputError(
            f"{model.path} is a {model.name} model, which has no chart for "
            "--fallback to give: drop that flag, or train a log with --model blend"
        )
    if options.explain and not model.is_ranked:
        raise InputError(
            f"--explain needs a ranker: run `gemb train-ranker {model.path} --out ranked`, and ask "
            "that model"
        )
    if graph:
        model.check_graph(graph)
    if options.approximate:
        # Before the team opens, so that its limit on threads holds for faiss too.
        import_faiss()
    embedder, own = (held.embedder, held.graph) if held else (Embedder(model), None)
    with open_team(job.threads) as team:
        nodes = read_nodes(embedder, graph or own, options, job)
        known = read_known(nodes, graph, own, options, job)
        if group.size > 1:
            # Rank 0 builds any that is missing, and the others then find it.
            if group.leads and known.graph and (stored := known.stored()):
                stored.adjacencies()
            group.broadcast(Message())
        yield _Run(nodes, known, options, job, team, graph, held, group)


@dataclass
class _Run:
    """`summary` is complete once the batches have been taken."""

    nodes: Nodes
    known: Known
    options: PredictOptions
    job: Job
    team: Team
    given_graph: Graph | None
    held: Held | None
    group: ProcessGroup
    summary: Summary = field(default_factory=dict)
    _done: float = 0.0
    _total: int | None = None

    @property
    def by_flags(self) -> bool:
        return bool(self.options.given("near head tail"))

    def batches(self) -> Iterator[pa.RecordBatch]:
        file = self.options.queries or self.options.edges
        encoder = Encoder(self.nodes, strict=not file, fallback=self.options.fallback)
        tables = self._edge_scores(encoder) if self.options.edges else self._answers(encoder)
        for table in tables:
            for start in range(0, max(1, len(table)), _PART_ROWS):
                yield table.slice(start, _PART_ROWS)
        if file and encoder.rows == encoder.unknown:
            cause = f"the model lacks {encoder.first_unknown}"
            cause = cause if encoder.rows else "the file is empty: check the file"
            raise InputError(f"no row of {file} can be answered: {cause}")
        if encoder.unknown:
            self.job.progress.warn(
                f"{encoder.unknown} row(s) have no score, since they name something that the "
                f"model lacks, such as {encoder.first_unknown}"
            )
        if self.nodes.new:
            self.summary["new_nodes"] = len(self.nodes.new_numbers)
        if encoder.fallback:
            self.summary["fallbacks"] = encoder.strangers
        self.summary["unknown"] = encoder.unknown

    def _advance(self, rows: float) -> None:
        self._done += rows * self.group.size
        done = min(round(self._done), self._total or round(self._done))
        self.job.progress.advance("predicting", done, self._total, "rows")

    def _catalogue(self, scorer: ModelVectors, span: range) -> Catalogue | None:
        return self.held.catalogue(scorer, span, self.job.memory) if self.held else None

    def _file(self, path: Path) -> QuestionFile:
        options = self.options
        # Beside a file of edges, `--columns` is for that one.
        is_own = options.edges or not options.given("exclude_edges with_edges")
        flags = EdgeFlags(
            options.columns if is_own else None, options.text, relation=options.relation
        )
        return QuestionFile(path, flags, self.nodes.model, self.job.progress)

    def _edge_scores(self, encoder: Encoder) -> Iterator[pa.RecordBatch]:
        model, graph, options = self.nodes.model, self.known.graph, self.options
        assert options.edges
        unused = options.given("side top type approximate repeats only block")
        self.job.progress.no_effect("with --edges", **unused)
        # A part costs up to a pass over the model and the graph. Parts that grow with those keep
        # the time in proportion to the edges.
        rows = max(_PART_ROWS, model.layout.nodes, graph.edge_count("train") // 4 if graph else 0)
        row_bytes = 8 * model.dim + 1024 + QUERY_BYTES * model.is_ranked
        rows = min(rows, part_rows(row_bytes, self.job.memory))
        file = self._file(options.edges)
        for questions in file.edges(rows):
            questions = questions.with_relation(options.relation)
            yield score_edges(questions, encoder, self.known, self.team, options.explain)
            self._advance(len(questions))
        self.summary |= self.known.summary

    def _answers(self, encoder: Encoder) -> Iterator[pa.RecordBatch]:
        model, options, progress = self.nodes.model, self.options, self.job.progress
        asker = Asker(encoder, options, progress)
        top = min(options.top or DEFAULT_TOP, model.layout.nodes)
        memory = self.held.left_of(self.job.memory) if self.held else self.job.memory
        search = Search(top, self.team, memory, self._advance, self._catalogue)
        approximation = None
        if options.approximate:
            folder = options.index or (model.artifact.folder or model.path) / INDEXES
            approximation = Approximation(Indexes(model, folder, self.job))
        offer = Offer(model, options, progress)
        answerer = Answerer(
            self.nodes,
            self.known,
            search,
            approximation,
            progress,
            offer,
            self.group,
            options.explain,
        )
        row_bytes = 16 * model.dim + 512 * top + QUERY_BYTES * model.is_ranked
        rows = min(_PART_ROWS, _PART_ANSWERS // top, part_rows(row_bytes, memory))
        for asked in self._asked(asker, max(1, rows)):
            if asked.relations is None:
                unused = options.given("exclude exclude_edges repeats fallback explain")
                progress.no_effect("on neighbours", graph=self.given_graph, **unused)
            else:
                self.summary |= self.known.summary
            yield answerer.table(asked)

        offer.check()
        self.summary["trained_only"] = True
        if answerer.chart_queries:
            self.summary["chart_queries"] = answerer.chart_queries
        if count := answerer.untrained_queries:
            self.summary["untrained_queries"] = count
            # A graph with held-out edges has some, and nobody named them.
            tell = progress.note if options.all else progress.warn
            tell(f"{count} node(s) asked about had no training edge, and so have no answers")
        if approximation:
            self.summary |= approximation.finish(progress)

    def _asked(self, asker: Asker, most_rows: int) -> Iterator[Asked]:
        options = self.options
        if options.queries:
            for questions in self._file(options.queries).queries(most_rows):
                yield asker.asked(questions.with_relation(options.relation))
        elif self.by_flags:
            role = "node" if options.near else "head" if options.head else "tail"
            names = pa.array(options.near or options.head or options.tail, pa.string())
            questions = Questions(pa.record_batch({role: names})).with_relation(options.relation)
            asked = asker.asked(questions)
            if self.nodes.model.types.named:
                self.summary["asked"] = pa.table(self.nodes.describe(asked.anchors)).to_pylist()
            yield asked
        else:
            self._total, parts = asker.everyone(most_rows)
            self.summary["queries"] = self._total
            yield from parts
