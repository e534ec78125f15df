"""A trained model, opened in this process so that each answer is quick."""

from __future__ import annotations

import importlib.util
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from gemb._running import ROOT
from gemb._values import Location, Name, Repeated, Result, Spec, Table, Texts, is_single
from gemb.errors import GembError, error_of, warn_caller

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

    from stages.core.graph.graph import Graph
    from stages.core.new_nodes.embedder import Embedder
    from stages.core.runtime.job import Job

# A call limits the process's thread pools and then restores them, so two must not interleave.
_ONE_AT_A_TIME = threading.RLock()


def load(
    path: Location, *, graph: Location | None = None, integer_ids: bool | None = None
) -> Model:
    """Open a MODEL, or the `out` of `train` or a recipe. Vectors are read as they are needed.

    `graph` is the one that it was trained on, for `predict(exclude=...)`. Ids come back as
    integers if they were given in columns of integers; `integer_ids` overrides that.
    """
    if not Path(path, "manifest.json").exists() and Path(path, "model").is_dir():
        # Resolved, since a nightly run's link may move before the graph is read.
        folder = Path(path).resolve()
        path, graph = folder / "model", graph or folder / "graph"
    return Model(path, graph, integer_ids)


class Model:
    """Vectors by name, and answers. `train` and `load` make one, and it serves as its own path."""

    def __init__(
        self, path: Location, graph: Location | None = None, integer_ids: bool | None = None
    ) -> None:
        find_stages()
        _import_threadpoolctl()
        from gemb._ids import Ids
        from stages.core.graph.model import Model as Stored

        self.path = Path(path).absolute()
        self.graph = None if graph is None else Path(graph).absolute()
        with _call():
            self._stored = Stored.open(self.path)
        self._ids = Ids(self._stored, integer_ids)
        self._last_graph: Graph | None = None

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

    @cached_property
    def names(self) -> list[Any]:
        """The id of each row of `vectors()`."""
        import pyarrow as pa

        names = []
        with _call():
            for node_type in range(self._stored.layout.types):
                batches = [batch for _, _, batch in self._stored.names.batches("node", node_type)]
                column = pa.chunked_array(batches, pa.string())
                names += self._ids.column(column, [node_type]).to_pylist()
        return names

    def vectors(
        self, names: Repeated[Name] | None = None, *, type: str | None = None
    ) -> np.ndarray:
        """A float32 row for each of `names`, or with none for every node. One name gives one row.

        `type` says where to look, for a name that several types have.
        """
        import pyarrow as pa

        from stages.predict.lookup import find_nodes

        with _call() as texts:
            if names is None:
                return self._stored.read(*self._range_of(type))
            asked = pa.array(texts.spell("names", "Repeated[Name]", names), pa.string())
            rows = self._stored.take(find_nodes(self._stored, asked, type))
        return rows[0] if is_single(names) else rows

    def to_arrow(self, *, type: str | None = None) -> pa.Table:
        """The table that `gemb export` writes as Parquet, for all nodes or those of one type."""
        import numpy as np
        import pyarrow as pa

        with _call():
            stored, (start, stop) = self._stored, self._range_of(type)
            nodes = np.arange(start, stop)
            vectors = pa.FixedSizeListArray.from_arrays(stored.read(start, stop).ravel(), self.dim)
            labels = {**stored.names.describe(nodes), "trained": stored.trained(nodes)}
            table = pa.table(labels).add_column(1, "embedding", vectors)
        return self._ids.table(table)

    def predict(
        self,
        *,
        near: Repeated[Name] | None = None,
        head: Repeated[Name] | None = None,
        tail: Repeated[Name] | None = None,
        queries: Table | None = None,
        edges: Table | None = None,
        all: bool = False,
        neighbours: bool = False,
        relation: Name | None = None,
        type: str | None = None,
        side: str | None = None,
        top: int | None = None,
        graph: Location | None = None,
        exclude: str | None = None,
        exclude_edges: Table | None = None,
        with_edges: Table | None = None,
        min_weight: float | None = None,
        trained_only: bool = False,
        approximate: bool = False,
        index: Location | None = None,
        columns: Spec | None = None,
        memory: str | None = None,
        threads: int | None = None,
    ) -> pa.Table:
        """The table that `gemb predict --to` writes. The keywords are that command's flags.

        With `exclude`, `graph` defaults to the model's own.
        """
        given = dict(locals())
        from stages.predict.links import answer_table
        from stages.predict.options import PredictOptions

        with _call() as texts:
            fields, job = _fields(Model.predict, given, texts), _job(threads, memory)
            opened = self._open_graph(fields.pop("graph", self.graph if exclude else None))
            # A list of one name gives the columns that a longer list would.
            listed = any(not is_single(names) for names in (near, head, tail))
            options = PredictOptions(**fields, name_each_query=listed)
            table, _ = answer_table(self._stored, opened, options, job, embedder=self._embedder)
        warn_caller(map(texts.restore, job.progress.warnings))
        return self._ids.table(table, options.relation)

    def embed(
        self,
        edges: Repeated[Table] | None = None,
        *,
        features: Table | None = None,
        graph: Location | None = None,
        classes: bool = False,
        relation: Name | None = None,
        min_weight: float | None = None,
        columns: Spec | None = None,
        memory: str | None = None,
        threads: int | None = None,
    ) -> pa.Table:
        """The table that `gemb embed` writes as Parquet. The keywords are that command's flags."""
        given = dict(locals())
        from stages.embed.options import EmbedOptions
        from stages.embed.stage import embedded_table

        with _call() as texts:
            options, job = EmbedOptions(**_fields(Model.embed, given, texts)), _job(threads, memory)
            table = embedded_table(self._embedder, options, job)
        warn_caller(map(texts.restore, job.progress.warnings))
        return self._ids.table(table)

    @cached_property
    def _embedder(self) -> Embedder:
        """It keeps a sample of the vectors, which makes the next new node quick."""
        from stages.core.new_nodes.embedder import Embedder

        return Embedder(self._stored)

    def _range_of(self, type: str | None) -> tuple[int, int]:
        from stages.predict.lookup import type_number

        layout = self._stored.layout
        if type is None:
            return 0, layout.nodes
        return layout.type_range(type_number(self._stored, type))

    def _open_graph(self, path: Path | None) -> Graph | None:
        """The last one is kept while it is unchanged, with the checks that it has passed."""
        from stages.core.graph.graph import Graph

        if path is None:
            return None
        graph = Graph.open(path.absolute())
        if graph != self._last_graph:
            self._last_graph = graph
        return self._last_graph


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
    """Without the variable that its import would leave in the caller's environment."""
    if "KMP_DUPLICATE_LIB_OK" not in os.environ:
        importlib.import_module("threadpoolctl")
        os.environ.pop("KMP_DUPLICATE_LIB_OK", None)


@contextmanager
def _call() -> Iterator[Texts]:
    """For all work in this process. It raises gemb's public errors in place of the stages'."""
    from stages.core.runtime import errors

    with _ONE_AT_A_TIME, Texts() as texts:
        try:
            yield texts
        except (errors.GembError, OSError, MemoryError) as caught:
            error = errors.explain(caught)
            raise error_of(texts.restore(str(error)), error.exit_code) from None


def _fields(method: Callable[..., Any], given: dict[str, Any], texts: Texts) -> dict[str, Any]:
    """The keywords that were given, as the fields of a stage's options. Their hints say how."""
    fields: dict[str, Any] = {}
    for name, hint in method.__annotations__.items():
        if (value := given.get(name)) is None or name in ("memory", "threads"):
            continue
        if hint.startswith(("bool", "int", "float")):
            fields[name] = value
        elif hint.startswith("Repeated"):
            fields[name] = tuple(texts.spell(name, hint, value))
        else:
            (text,) = texts.spell(name, hint, value)
            fields[name] = Path(text) if hint.startswith(("Table", "Location")) else text
    return fields


def _job(threads: int | None, memory: str | None) -> Job:
    from stages.core.runtime.job import Job
    from stages.core.runtime.machine import machine_threads
    from stages.core.runtime.units import parse_size

    size = None if memory is None else parse_size(str(memory))
    return Job(machine_threads() if threads is None else threads, size)
