"""Reading a MODEL's vectors, a block at a time."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from stages.core.graph.graph import Graph, Vocabulary
from stages.core.graph.layout import Shard
from stages.core.graph.target import Target
from stages.core.runtime.errors import InputError, clip
from stages.core.storage.artifact import Artifact, digest_of
from stages.core.storage.npy import KeptReader, NpyReader

# Rows within one window are read in one go, unless a gap lies between them.
_WINDOW_BYTES = 1 << 19
_GAP_BYTES = 1 << 15
_OPEN_READERS = 32
# Below this, no score of three factors can overflow a float32 and become NaN.
MAX_VALUE = 1e9


def is_sound(vectors: np.ndarray) -> bool:
    return bool(vectors.min(initial=0) >= -MAX_VALUE and vectors.max(initial=0) <= MAX_VALUE)


@dataclass(frozen=True)
class Model(Vocabulary):
    # `ranked_vectors` keeps a ranker here, once it is read.
    kept: dict[str, Any] = field(default_factory=dict, init=False, compare=False)

    @classmethod
    def open(cls, path: Path) -> "Model":
        return cls(Artifact.open(path, "model"))

    @property
    def name(self) -> str:
        return self.artifact.meta["model"]

    @property
    def dim(self) -> int:
        return self.artifact.meta["dim"]

    @property
    def is_network(self) -> bool:
        """Whether the vectors were computed from features, and not learned one for each node."""
        return "network" in self.artifact.files or self.is_labeller

    @property
    def is_labeller(self) -> bool:
        """Whether `gemb label` made it. Its vectors are then its scores for the labels."""
        return self.name == "label"

    @property
    def is_ranked(self) -> bool:
        """Whether `gemb train-ranker` made it."""
        return "ranker" in self.artifact.meta

    @cached_property
    def target(self) -> Target | None:
        """What it predicts, if it was trained on labels."""
        return Target.stored_in(self.artifact.meta)

    @property
    def vector_ids(self) -> list[str]:
        """The fingerprint and `vectors_digest` of this model, and of any whose vectors it keeps."""
        return [
            self.artifact.fingerprint,
            self.vectors_digest,
            *self.artifact.meta["keeps_vectors_of"],
        ]

    @property
    def vectors_digest(self) -> str:
        """Unlike the fingerprint, it is the same when the model is trained again to the byte."""
        files = self.artifact.files
        return digest_of(
            [files[each.key("vectors")]["checksum"] for each in self.layout.all_shards]
        )

    @property
    def bias_floats(self) -> int:
        """The last floats of a vector that weigh the items' popularity, whatever the taste."""
        return self.artifact.meta.get("bias_floats", 0)

    @property
    def chart(self) -> np.ndarray | None:
        """The vector of a head with no edge, if the model has one. It ranks the current chart."""
        return np.eye(1, self.dim, self.dim - 1, np.float32)[0] if self.bias_floats else None

    def has_chart(self, nodes: np.ndarray) -> np.ndarray:
        """Whether each node's vector is the `chart` for as long as it has no edge."""
        return (self.layout.type_of(nodes) == self.signatures.pairs[0, 0]) & bool(self.bias_floats)

    def without_bias(self, vectors: np.ndarray) -> np.ndarray:
        """The vectors as a cosine should see them: two popular items need not be alike."""
        if not self.bias_floats:
            return vectors
        return vectors * (np.arange(self.dim) < self.dim - self.bias_floats)

    def is_meaningful(self, nodes: np.ndarray) -> np.ndarray:
        """Whether each vector is more than noise. A network makes one from features alone."""
        if self.is_network or not self.artifact.meta["untrained_nodes"]:
            return np.ones(len(nodes), bool)
        return self.trained(nodes) | self.has_chart(nodes)

    def without_noise(self, nodes: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Set the vectors that are only noise to zeros, in place."""
        vectors[~self.is_meaningful(nodes)] = 0
        return vectors

    @cached_property
    def _classifier(self) -> np.ndarray:
        return self.read_whole("classifier").astype(np.float64)

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        """The scores that `target` turns into predictions."""
        if self.is_labeller:
            return vectors
        return vectors @ self._classifier[:-1] + self._classifier[-1]

    def check_graph(self, graph: Graph) -> None:
        keys = ("names_digest", "undirected")
        if any(graph.artifact.meta[key] != self.artifact.meta[key] for key in keys):
            raise InputError(
                f"{self.path} was trained on a graph with other nodes, relations or --seed than "
                f"{graph.path}: give its own graph, or carry it over with `gemb train-embeddings "
                f"{graph.path} --init {self.path} --epochs 0`"
            )

    @cached_property
    def relation_vectors(self) -> np.ndarray:
        vectors = self.read_whole("relation-vectors")
        if not is_sound(vectors):
            raise _unsound(self.path_of("relation-vectors"), "a relation")
        return vectors

    def reader(self, key: str) -> NpyReader:
        """Readers are kept, since opening a file takes longer than reading a few rows."""
        return self._readers(key, self.path_of(key))

    @cached_property
    def _readers(self) -> Callable[[str, Path], NpyReader]:
        artifact = self.artifact

        @lru_cache(_OPEN_READERS)
        def open_reader(key: str, path: Path) -> NpyReader:
            return KeptReader(path, artifact.check_of(key, path))

        return open_reader

    def blocks(self, start: int, stop: int, rows: int) -> Iterator[tuple[int, np.ndarray]]:
        """(first node, vectors) for a range of nodes, at most `rows` at a time."""
        for first in range(start, stop, rows):
            yield first, self.read(first, min(first + rows, stop))

    def named_blocks(self, most_bytes: int) -> Iterator[tuple[int, int, pa.Array, np.ndarray]]:
        """(type, first node, names, vectors) for all nodes."""
        rows = max(1, most_bytes // (4 * self.dim))
        for node_type, start, names in self.names.batches():
            for first, vectors in self.blocks(start, start + len(names), rows):
                yield node_type, first, names.slice(first - start, len(vectors)), vectors

    def read(self, start: int, stop: int, content: str = "vectors") -> np.ndarray:
        """The rows of a range of nodes, which may cross shards."""
        parts = []
        for shard in self._shards_between(start, stop):
            low, high = max(start, shard.start), min(stop, shard.stop)
            if low < high:
                with self.reader(shard.key(content)) as reader:
                    rows = reader.read(low - shard.start, high - shard.start)
                if content == "vectors":
                    self._check_sound(rows, range(low, high), reader.path)
                parts.append(rows)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def take(self, nodes: np.ndarray, content: str = "vectors") -> np.ndarray:
        """Some nodes' rows, from files that have a float for each dimension."""
        if not (nodes[1:] > nodes[:-1]).all():
            wanted, inverse = np.unique(nodes, return_inverse=True)
            return self.take(wanted, content)[inverse]
        out = np.empty((len(nodes), self.dim), np.float32)
        for shard in self._shards_between(*nodes[[0, -1]] + [0, 1]) if len(nodes) else ():
            own = slice(*nodes.searchsorted([shard.start, shard.stop]))
            if own.start < own.stop:
                with self.reader(shard.key(content)) as reader:
                    self._read_rows(reader, nodes[own] - shard.start, out[own])
                self._check_sound(out[own], nodes[own], reader.path)
        return out

    def _shards_between(self, start: int, stop: int) -> list[Shard]:
        shards = self.layout.all_shards
        first = bisect_right(shards, start, key=attrgetter("stop"))
        return shards[first : bisect_left(shards, stop, key=attrgetter("start"))]

    def _read_rows(self, reader: NpyReader, rows: np.ndarray, out: np.ndarray) -> None:
        window, gap = (max(1, size // (4 * self.dim)) for size in (_WINDOW_BYTES, _GAP_BYTES))
        breaks = np.flatnonzero((np.diff(rows) > gap) | (np.diff(rows // window) > 0)) + 1
        starts, stops = np.append(0, breaks), np.append(breaks, len(rows))
        runs = (each.tolist() for each in (starts, stops, rows[starts], rows[stops - 1] + 1))
        for start, stop, first, end in zip(*runs, strict=True):
            if end - first == stop - start:
                reader.read_into(out[start:stop], first)
            else:
                out[start:stop] = reader.read(first, end)[rows[start:stop] - first]

    def _check_sound(self, rows: np.ndarray, nodes: np.ndarray | range, path: Path) -> None:
        if not is_sound(rows):
            node = nodes[int((np.abs(rows) <= MAX_VALUE).all(axis=1).argmin())]
            raise _unsound(path, f"node {clip(self.names.take(np.array([node]))[0])}")


def _unsound(path: Path, owner: str) -> InputError:
    return InputError(
        f"{path}: the vector of {owner} holds NaN, infinity or a value past {MAX_VALUE:g}: "
        "train the model again with --force"
    )
