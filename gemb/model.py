"""A trained model, opened in this process so that each answer is quick."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Unpack

from gemb._declared import ROOT, Keywords, bound, declare, keywords_of
from gemb._forks import in_call
from gemb._running import run
from gemb._values import Location, Name, Repeated, Result, Table, Texts, is_single, local_path
from gemb.errors import GembError, InputError, error_of, warn_caller

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

    from gemb.commands import EmbedKeywords, EvaluateKeywords, PredictKeywords
    from stages.core.graph.graph import Graph
    from stages.core.runtime.job import Job
    from stages.core.storage.artifact import Artifact
    from stages.predict.lists import Lists
    from stages.predict.options import PredictOptions

PREDICT_KEYWORDS = keywords_of("predict", but="model to to_format data labels index_base quiet")
EVALUATE_KEYWORDS = keywords_of("evaluate", but="model data labels index_base")
EMBED_KEYWORDS = keywords_of("embed", but="model to to_format quiet")
_MOST_QUESTIONS = 256


def load(
    path: Location,
    *,
    graph: Location | None = None,
    integer_ids: bool | None = None,
    memory: str | None = None,
) -> Model:
    """Open a MODEL, or the `out` of `train` or a recipe. Vectors are read as they are needed.

    `graph` has the edges that `predict` leaves out, and is by default the model's own. Ids come
    back as integers if they were given in columns of integers; `integer_ids` overrides that.
    `memory` is the budget of each call that gives none. What stays in memory takes half at most.
    """
    path = local_path("path", path)
    if not (path / "manifest.json").exists() and (path / "model").is_dir():
        # Resolved, since a nightly run's link may move before the graph is read.
        path = _best_in(path.resolve())
    return Model(path, graph, integer_ids, memory)


def _best_in(folder: Path) -> Path:
    """A run's model, or its ranker unless that is left over from an earlier model."""
    model, ranked = folder / "model", folder / "ranked"
    if not (ranked / "manifest.json").exists():
        return model
    find_stages()
    with _call():
        from stages.core.storage.artifact import Artifact

        made_of = Artifact.open(ranked).manifest["inputs"].get("model")
        return ranked if made_of == Artifact.open(model).fingerprint else model


class Model:
    """Vectors by name, and answers. `train` and `load` make one, and it serves as its own path."""

    def __init__(
        self,
        path: Location,
        graph: Location | None = None,
        integer_ids: bool | None = None,
        memory: str | None = None,
    ) -> None:
        find_stages()
        self.path = local_path("path", path).absolute()
        graph = graph and local_path("graph", graph).absolute()
        with _call():
            _import_threadpoolctl()
            from gemb._ids import Ids
            from stages.core.graph.graph import Graph
            from stages.core.graph.origin import find_graph
            from stages.core.runtime.machine import machine_memory, machine_threads
            from stages.core.runtime.units import parse_size
            from stages.predict.held import Held, OpenModel

            self._stored = OpenModel(_held(OpenModel.open(self.path).artifact))
            found = find_graph(self._stored) if graph is None else Graph.open(Path(graph))
            if found:
                self._stored.check_graph(found)
            self._graph = found and Graph(_held(found.artifact))
            self._ids = Ids(self._stored, integer_ids)
            self._held = Held(self._stored, self._graph)
            size = machine_memory() if memory is None else parse_size(str(memory))
            self._budget = {"memory": f"{size / 1024}K", "threads": machine_threads()}
        self.graph = found.path if found else None
        self._last_graph: Graph | None = None
        self._names: list[Any] | None = None
        self._lists: dict[str, Lists | None] = {}

    def __fspath__(self) -> str:
        return str(self.path)

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a Model lies in files: keep a copy of {self.path}, and gemb.load that")

    def __repr__(self) -> str:
        stored = self._stored
        return f"<gemb.Model: {stored.name}, {stored.layout.nodes:,} nodes of {self.dim} floats>"

    @property
    def dim(self) -> int:
        return self._stored.dim

    @property
    def summary(self) -> Result:
        """The result of the command that trained it."""
        return self._stored.artifact.summary

    @property
    def types(self) -> list[str]:
        """The types of node: `head` and `tail` in a bipartite graph, and none in a plain one."""
        return list(self._stored.types.names) if self._stored.types.column else []

    @property
    def relations(self) -> list[str]:
        with _call():
            return self._stored.relation_names.to_pylist()

    @property
    def names(self) -> list[Any]:
        """The id of each row of `vectors()`."""
        with _call():
            import pyarrow as pa

            if self._names is None:
                names = []
                for node_type in range(self._stored.layout.types):
                    batches = [each for _, _, each in self._stored.names.batches("node", node_type)]
                    column = pa.chunked_array(batches, pa.string())
                    names += self._ids.column(column, [node_type]).to_pylist()
                self._names = names
            return self._names

    def vectors(
        self, names: Repeated[Name] | None = None, *, type: str | None = None
    ) -> np.ndarray:
        """A float32 row for each of `names`, or with none for every node. One name gives one row.

        `type` says where to look, for a name that several types have.
        """
        with _call() as texts:
            import pyarrow as pa

            from stages.core.graph.resolver import Resolver

            if names is None:
                return self._all_of(type)[1]
            asked = pa.array(texts.spell("names", names, is_repeated=True), pa.string())
            nodes = Resolver(self._stored).find(asked, type)
            rows = self._stored.without_noise(nodes, self._stored.take(nodes))
        return rows[0] if is_single(names) else rows

    def to_arrow(self, *, type: str | None = None) -> pa.Table:
        """The table that `gemb export` writes as Parquet, for all nodes or those of one type."""
        with _call():
            import pyarrow as pa

            from stages.core.tables.vectors import id_marks

            stored, (nodes, rows) = self._stored, self._all_of(type)
            vectors = pa.FixedSizeListArray.from_arrays(rows.ravel(), self.dim)
            labels = {**stored.names.describe(nodes), "trained": stored.trained(nodes)}
            table = pa.table(labels, metadata=id_marks(stored.vector_ids[1:]))
            return self._ids.table(table.add_column(1, "embedding", vectors))

    def predict(self, **keywords: Unpack[PredictKeywords]) -> pa.Table:
        """The table that `gemb predict --to` writes. The keywords are that command's flags.

        The edges of the model's graph are left out of the answers, unless `exclude` is `none`.
        With `classes`, the table has each node's predicted label.
        """
        with _call() as texts:
            given: dict[str, Any] = {
                key: each for key, each in keywords.items() if each is not None
            }
            if "head" in given:
                given["head"] = texts.spell("head", given["head"], is_repeated=True)
                if (table := self._few_lists(given, texts)) is not None:
                    return table

            from gemb._columns import is_stand_in
            from stages.predict.links import answer_table

            values, options, job = self._question({**keywords, **given}, texts)
            if options.classes or options.unlabelled:
                table = self._classes(values.get("graph"), options, job, texts)
            else:
                opened = self._open_graph(values.get("graph"))
                table, _ = answer_table(self._stored, opened, options, job, self._held)
            table = table.drop_columns([each.name for each in table.schema if is_stand_in(each)])
            table = self._ids.table(table, options.relation)
        warn_caller(map(texts.restore, job.progress.warnings))
        return table

    def _question(
        self, keywords: dict[str, Any], texts: Texts
    ) -> tuple[dict[str, Any], PredictOptions, Job]:
        from gemb_cli.commands.predict import predict
        from stages.core.runtime.options import bind
        from stages.predict.options import PredictOptions

        given = self._with_budget(bound(Model.predict, self, **keywords))
        values, job = _read(predict, PREDICT_KEYWORDS, given, texts)
        return values, bind(PredictOptions, values), job

    def _with_budget(self, given: dict[str, Any]) -> dict[str, Any]:
        return given | {key: each for key, each in self._budget.items() if given[key] is None}

    def _few_lists(self, given: dict[str, Any], texts: Texts) -> pa.Table | None:
        """The short way, where it serves. The same keywords are read only once."""
        import pyarrow as pa

        from stages.predict.lists import FOLLOWS, MOST_HEADS, Lists

        heads, rest = given["head"], {key: each for key, each in given.items() if key != "head"}
        if not 0 < len(heads) <= MOST_HEADS or rest.keys() - {*FOLLOWS, *self._budget}:
            return None
        if (key := repr(rest)) in (kept := self._lists):
            lists = kept[key]
        else:
            lists = Lists.of(self._held, *self._question(rest, texts)[1:])
            self._lists = {**(kept if len(kept) < _MOST_QUESTIONS else {}), key: lists}
        rows = lists.table(heads) if lists else None
        return None if rows is None else self._ids.table(pa.Table.from_batches([rows]))

    def _classes(
        self, graph: Path | None, options: PredictOptions, job: Job, texts: Texts
    ) -> pa.Table:
        import pyarrow.parquet as pq

        from stages.predict.stage import predict

        self._check_folder()
        to = texts.new_file("classes", ".parquet")
        predict(self.path, graph, None, None, to, replace(options, classes=True), job)
        return pq.ParquetFile(to).read()

    def evaluate(self, **keywords: Unpack[EvaluateKeywords]) -> Result:
        """The result of `gemb evaluate`. The keywords are that command's flags."""
        given = bound(Model.evaluate, self, **keywords)
        with _call():
            self._check_folder()
        return run("evaluate", {**given, "model": self.path, "graph": given["graph"] or self.graph})

    def _check_folder(self) -> None:
        """For work that opens the folder again, which may have another model by then."""
        from stages.core.graph.model import Model as Stored

        if Stored.open(self.path).artifact.fingerprint != self._stored.artifact.fingerprint:
            raise InputError(f"{self.path} has been made again since it was loaded: load it anew")

    def embed(
        self, edges: Repeated[Table] | None = None, **keywords: Unpack[EmbedKeywords]
    ) -> pa.Table:
        """The table that `gemb embed` writes as Parquet. The keywords are that command's flags."""
        with _call() as texts:
            from gemb_cli.commands.embed import embed
            from stages.core.runtime.options import bind
            from stages.embed.options import EmbedOptions
            from stages.embed.stage import embedded_table

            given = self._with_budget(bound(Model.embed, self, edges, **keywords))
            values, job = _read(embed, EMBED_KEYWORDS, given, texts)
            options = bind(EmbedOptions, values)
            opened = self._open_graph(options.graph)
            table = self._ids.table(embedded_table(self._held.embedder, opened, options, job))
        warn_caller(map(texts.restore, job.progress.warnings))
        return table

    def _all_of(self, type: str | None) -> tuple[np.ndarray, np.ndarray]:
        """The nodes of a type, or all nodes, and their vectors."""
        import numpy as np

        from stages.core.graph.resolver import Resolver

        stored, span = self._stored, (0, self._stored.layout.nodes)
        if type is not None:
            span = stored.layout.type_range(Resolver(stored).type_number(type))
        return (nodes := np.arange(*span)), stored.without_noise(nodes, stored.read(*span))

    def _open_graph(self, path: Path | None) -> Graph | None:
        """The last one is kept while it is unchanged, with the checks that it has passed."""
        from stages.core.graph.graph import Graph

        if path is None:
            return None
        if path.absolute() == self.graph and not (path / "manifest.json").exists():
            return self._graph
        graph = Graph.open(path.absolute())
        if graph == (last := self._last_graph):
            return last
        self._last_graph = graph
        return graph


declare(Model.predict, PREDICT_KEYWORDS, first=["self"])
declare(Model.evaluate, EVALUATE_KEYWORDS, first=["self"])
declare(
    Model.embed, keywords_of("embed", but="model to to_format quiet edges"), first=["self", "edges"]
)


def _held(artifact: Artifact) -> Artifact:
    """Hold the files that answers need, which then outlast a pruned or remade folder."""
    return artifact.holding([key for key in artifact.files if not key.startswith("state-")])


def find_stages() -> None:
    """Refuse to go on if `import stages` would give a package other than gemb's."""
    spec = getattr(sys.modules.get("stages"), "__spec__", None)
    spec = spec if "stages" in sys.modules else importlib.util.find_spec("stages")
    if spec and spec.origin and Path(spec.origin).resolve().parent == (ROOT / "stages").resolve():
        return
    where = spec and (spec.origin or ", ".join(spec.submodule_search_locations or []))
    raise GembError(
        f"`gemb.train` and `gemb.load` need gemb's package `stages`, and {where or 'a module'} has "
        "that name too: rename it, or use the functions of the commands, like `gemb.partition` "
        "and `gemb.predict`, which work beside it"
    )


def _import_threadpoolctl() -> None:
    """Import it without the variable that it would leave in the caller's environment."""
    if "KMP_DUPLICATE_LIB_OK" not in os.environ:
        importlib.import_module("threadpoolctl")
        os.environ.pop("KMP_DUPLICATE_LIB_OK", None)


@contextmanager
def _call() -> Iterator[Texts]:
    """Wrap all work in this process. It raises gemb's public errors in place of the stages'."""
    with in_call(), Texts() as texts:
        from stages.core.runtime import errors

        try:
            yield texts
        except (errors.GembError, OSError, MemoryError) as caught:
            error = errors.explain(caught)
            raise error_of(
                errors.visible(texts.restore_error(str(error))), error.exit_code
            ) from None


def _read(
    command: Callable[..., None], keywords: Keywords, given: dict[str, Any], texts: Texts
) -> tuple[dict[str, Any], Job]:
    """The values of a command's flags, as its parser would give them, and its job."""
    from gemb_cli.commands import read
    from gemb_cli.run import Run
    from stages.core.runtime.job import Progress
    from stages.core.runtime.options import bind

    texts.temp_dir = given["temp_dir"]
    given, spelt = texts.with_files(keywords, given), {}
    for name, flag in keywords.items():
        if (value := given[name]) is not None:
            is_switch = flag.kind is bool
            spelt[flag.name] = [value] if is_switch else texts.spell(name, value, flag.is_repeated)
    values = read(command, spelt)
    return values, bind(Run, values).job(Progress())
