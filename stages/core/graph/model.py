"""Reading a MODEL's vectors, a block at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from stages.core.graph.graph import Graph, Vocabulary
from stages.core.runtime.errors import InputError, clip
from stages.core.storage.artifact import Artifact

# Rows this close together are read in one go.
_WINDOW_BYTES = 1 << 18
# Below this, no score of three factors can overflow a float32 and become NaN.
MAX_VALUE = 1e9


def is_sound(vectors: np.ndarray) -> bool:
    return bool(vectors.min(initial=0) >= -MAX_VALUE and vectors.max(initial=0) <= MAX_VALUE)


def log_softmax(scores: np.ndarray) -> np.ndarray:
    behind = scores - scores.max(axis=1, keepdims=True)
    return behind - np.log(np.exp(behind).sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class Model(Vocabulary):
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
    def classes(self) -> list[str]:
        """Those of a network that was trained on labels."""
        return self.artifact.meta.get("classes", [])

    @cached_property
    def _classifier(self) -> np.ndarray:
        return self.read_whole("classifier").astype(np.float64)

    def log_probabilities(self, vectors: np.ndarray) -> np.ndarray:
        return log_softmax(vectors @ self._classifier[:-1] + self._classifier[-1])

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
        for shard in self.layout.all_shards:
            low, high = max(start, shard.start), min(stop, shard.stop)
            if low < high:
                with self.reader(shard.key(content)) as reader:
                    rows = reader.read(low - shard.start, high - shard.start)
                parts.append(self._sound(rows, low, reader.path) if content == "vectors" else rows)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def take(self, nodes: np.ndarray) -> np.ndarray:
        wanted, inverse = np.unique(nodes, return_inverse=True)
        out = np.empty((len(wanted), self.dim), np.float32)
        window = max(1, _WINDOW_BYTES // (4 * self.dim))
        for shard in self.layout.all_shards:
            row, end = wanted.searchsorted([shard.start, shard.stop])
            if row == end:
                continue
            with self.reader(shard.key("vectors")) as reader:
                while row < end:
                    first = wanted[row]
                    stop = min(end, wanted.searchsorted(first + window))
                    rows = reader.read(first - shard.start, wanted[stop - 1] + 1 - shard.start)
                    self._sound(rows, first, reader.path)
                    out[row:stop] = rows[wanted[row:stop] - first]
                    row = stop
        return out[inverse]

    def _sound(self, rows: np.ndarray, start: int, path: Path) -> np.ndarray:
        if not is_sound(rows):
            node = start + int((np.abs(rows) <= MAX_VALUE).all(axis=1).argmin())
            raise _unsound(path, f"node {clip(self.names.take(np.array([node]))[0])}")
        return rows


def _unsound(path: Path, owner: str) -> InputError:
    return InputError(
        f"{path}: the vector of {owner} holds NaN, infinity or a value past {MAX_VALUE:g}: "
        "train the model again with --force"
    )
