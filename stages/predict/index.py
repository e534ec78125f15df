"""A faiss index of one type's vectors, which is built once and kept in a file.

It is an inverted file: the vectors are clustered into lists, and a query reads only the lists that
suit it best. Each pair of floats is kept as 4 bits, so its scores serve only for a shortlist.
"""

import hashlib
import json
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from io import BufferedIOBase
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import xxhash
from threadpoolctl import threadpool_limits

from stages.core.graph.model import Model
from stages.core.runtime.errors import InputError, explain
from stages.core.runtime.job import Job
from stages.core.runtime.memory import block_rows
from stages.core.scores.scorer import Metric, unit
from stages.core.storage.drafts import replace_file
from stages.core.storage.store import INDEXES

# A change to what is stored takes a new number, so that the old files are built again.
_FORMAT = 1
_SAMPLE_PER_LIST = 40
_POPULAR_NODES = 1024
# Comparing each vector with more lists' centres would take most of the building. A graph of the
# centres then finds the nearest, with so wide a search at the least.
_FLAT_LISTS, _SEARCH_WIDTH = 4096, 64


def import_faiss() -> ModuleType:
    try:
        import faiss
    except ImportError as error:
        raise InputError("--approximate needs faiss: run `pip install faiss-cpu`") from error
    return faiss


def _prepared(vectors: np.ndarray) -> np.ndarray:
    return np.pad(vectors, [(0, 0), (0, 1)]) if vectors.shape[1] % 2 else vectors


def _write_index(faiss: ModuleType, index: Any, stream: BufferedIOBase) -> None:
    """With no copy in memory. faiss would turn a failed write into an error that tells nothing."""
    failures: list[OSError] = []

    def write(data: bytes) -> int:
        try:
            stream.write(data)
        except OSError as error:
            failures[:] = [error]
        return len(data)

    faiss.write_index(index, faiss.PyCallbackIOWriter(write))
    if failures:
        raise failures[0]


@dataclass(frozen=True)
class Popular:
    """The nodes that lead in one of a model's bias floats, with those floats."""

    nodes: np.ndarray
    biases: np.ndarray

    @classmethod
    def read(cls, model: Model, type: int) -> "Popular":
        nodes, biases = np.zeros(0, np.int64), np.zeros((0, model.bias_floats), np.float32)
        for first, vectors in model.blocks(
            *model.layout.type_range(type), block_rows(4 * model.dim)
        ):
            nodes = np.append(nodes, np.arange(first, first + len(vectors)))
            biases = np.vstack([biases, vectors[:, -model.bias_floats :]])
            kept = np.unique((-biases).argsort(axis=0)[:_POPULAR_NODES])
            nodes, biases = nodes[kept], biases[kept]
        return cls(nodes, biases)

    def shortlist(self, vectors: np.ndarray, length: int) -> np.ndarray:
        scores = vectors[:, -self.biases.shape[1] :] @ self.biases.T
        length = min(length, len(self.nodes))
        return self.nodes[scores.argpartition(-length)[:, -length:]]


@dataclass(frozen=True)
class Index:
    """Four bits cannot hold a bias or the lengths that come with one.

    So a model with a bias has an index of directions alone, and its `popular` nodes join each
    shortlist.
    """

    stored: Any
    first_node: int
    popular: Popular | None = None

    @property
    def lists(self) -> int:
        return self.stored.nlist

    def shortlist(self, vectors: np.ndarray, lists: int, length: int) -> np.ndarray:
        """`length` nodes for each query, from as many `lists`, and any popular ones.

        Places left over hold -1, and a node may come twice.
        """
        faiss = import_faiss()
        parameters = faiss.SearchParametersIVF(nprobe=min(lists, self.lists))
        width = faiss.SearchParametersHNSW(efSearch=max(_SEARCH_WIDTH, 2 * lists))
        if isinstance(faiss.downcast_index(self.stored.quantizer), faiss.IndexHNSW):
            parameters.quantizer_params = width
        sought = vectors.copy()
        if self.popular:
            sought[:, -self.popular.biases.shape[1] :] = 0
        rows = self.stored.search(_prepared(sought), length, params=parameters)[1]
        nodes = np.where(rows < 0, -1, rows + self.first_node)
        return (
            np.hstack([nodes, self.popular.shortlist(vectors, length)]) if self.popular else nodes
        )


@dataclass
class Indexes:
    """A model's indexes in a folder. Each file is a line of JSON, and then faiss's own bytes."""

    model: Model
    folder: Path
    job: Job
    built: int = 0
    build_seconds: float = 0.0
    _open: dict[tuple[int, Metric], Index] = field(default_factory=dict)

    def of(self, type: int, metric: Metric) -> Index:
        if (type, metric) not in self._open and metric == "product" and self.model.bias_floats:
            popular = Popular.read(self.model, type)
            self._open[type, metric] = replace(self.of(type, "cosine"), popular=popular)
        if (type, metric) not in self._open:
            path = self.folder / f"{metric}-{type}.index"
            stored = self._load(path, type, metric)
            if stored is None:
                self.job.progress.note(f"building {path}")
                started = time.monotonic()
                stored = self._build(type, metric)
                # A loaded model may outlive its folder, which must not come back for an index.
                if self.folder.name != INDEXES or self.folder.parent.exists():
                    self._save(path, type, metric, stored)
                self.built += 1
                self.build_seconds += time.monotonic() - started
            self._open[type, metric] = Index(stored, self.model.layout.type_range(type)[0])
        return self._open[type, metric]

    def _header(self, type: int, metric: Metric, content: BufferedIOBase) -> bytes:
        """`content` is read from where it stands. The header's length does not depend on it."""
        header = {
            "format": _FORMAT,
            "model": self.model.artifact.fingerprint,
            "type": type,
            "metric": metric,
            "faiss": import_faiss().__version__,
            "checksum": hashlib.file_digest(content, xxhash.xxh3_64).hexdigest(),
        }
        return json.dumps(header).encode() + b"\n"

    def _load(self, path: Path, type: int, metric: Metric) -> Any:
        """None unless the file is whole, and was built from these very vectors."""
        if not path.is_file():
            return None
        with path.open("rb") as stream:
            if (header := stream.readline(4096)) != self._header(type, metric, stream):
                self.job.progress.note(f"{path} is damaged, or is of another model or version")
                return None
            stream.seek(len(header))
            faiss = import_faiss()
            return faiss.read_index(faiss.PyCallbackIOReader(stream.read))

    def _save(self, path: Path, type: int, metric: Metric, stored: Any) -> None:
        faiss = import_faiss()
        try:
            with replace_file(path) as draft, draft.open("w+b") as stream:
                start = stream.write(self._header(type, metric, stream))
                _write_index(faiss, stored, stream)
                stream.seek(start)
                header = self._header(type, metric, stream)
                stream.seek(0)
                stream.write(header)
        except OSError as error:
            self.job.progress.warn(
                f"the index could not be kept, so the next run builds it again unless --index "
                f"names another folder: {explain(error)}"
            )

    def _build(self, type: int, metric: Metric) -> Any:
        faiss, model = import_faiss(), self.model
        start, stop = model.layout.type_range(type)
        lists, dim = max(1, round(2 * math.sqrt(stop - start))), model.dim + model.dim % 2
        kind = faiss.METRIC_L2 if metric == "distance" else faiss.METRIC_INNER_PRODUCT
        graph = "_HNSW32" if lists > _FLAT_LISTS else ""
        index = faiss.index_factory(dim, f"IVF{lists}{graph},PQ{dim // 2}x4fs", kind)
        if graph:
            faiss.downcast_index(index.quantizer).hnsw.efSearch = _SEARCH_WIDTH
        # With fewer, faiss would print a complaint of its own.
        index.cp.min_points_per_centroid = index.pq.cp.min_points_per_centroid = 1

        def prepared(vectors: np.ndarray) -> np.ndarray:
            return _prepared(unit(model.without_bias(vectors)) if metric == "cosine" else vectors)

        # Nodes are in the order of their hashes, so the first are a fair sample.
        self._on_threads(
            index.train, prepared(model.read(start, min(stop, start + _SAMPLE_PER_LIST * lists)))
        )
        for first, vectors in model.blocks(start, stop, block_rows(4 * dim)):
            self._on_threads(index.add, prepared(vectors))
            self.job.progress.advance(
                "indexing", first + len(vectors) - start, stop - start, "nodes"
            )
        return index

    def _on_threads(self, step: Callable[[np.ndarray], None], vectors: np.ndarray) -> None:
        """Run a step on its own thread: a forked child would hang on the caller's OpenMP pool."""

        def run() -> None:
            with threadpool_limits(self.job.threads):
                step(vectors)

        with ThreadPoolExecutor(1) as thread:
            thread.submit(run).result()
