"""`--init`: start from an earlier model's vectors, or from outside ones, matched by name."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from stages.core.graph.graph import Graph
from stages.core.graph.join import NamedRows
from stages.core.graph.layout import Shard
from stages.core.graph.model import MAX_VALUE, Model, is_sound
from stages.core.graph.names import rows_in
from stages.core.graph.node_tables import read_vectors
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Summary
from stages.core.storage.artifact import is_artifact
from stages.core.storage.npy import NpyWriter
from stages.core.storage.spill import Scratch
from stages.core.storage.store import Output
from stages.core.tables.files import fingerprint, list_files
from stages.train_embeddings.options import FAMILIES
from stages.train_embeddings.table.settings import Settings
from stages.train_embeddings.table.state.shards import (
    Learned,
    ShardFiles,
    start_blocks,
    start_relations,
)

_BLOCK_BYTES = 8 << 20


class WarmStart:
    """`fixed` holds the settings that a run must share with it, and `usual` those it inherits."""

    def __init__(self, path: Path, graph: Graph) -> None:
        self._path, self._graph = path, graph
        self._model = model = Model.open(path) if is_artifact(path) else None
        self.fingerprint: Any
        self.usual: dict[str, Any] = {}
        if model:
            if model.types != graph.types:
                raise InputError(f"only one of {path} and {graph.path} is bipartite: drop --init")
            if model.name == "sage":
                raise InputError(f"--init {path} is a network's: `gemb export` it, and give that")
            self.fingerprint = model.artifact.fingerprint
            self.fixed = {"model": model.artifact.meta["score"], "dim": model.dim}
            if FAMILIES.get(model.name) == "table":
                self.usual = model.artifact.meta["settings"]
        else:
            files = list_files([path])
            self.fingerprint = fingerprint(files)
            blocks = read_vectors(files, graph.types)
            first = next(blocks)
            self._unread: Iterator[tuple[pa.Array, int, np.ndarray]] | None = chain([first], blocks)
            self.fixed = {"dim": first[2].shape[1]}

    def check(self, settings: Settings) -> None:
        for name, value in self.fixed.items():
            if getattr(settings, name) != value:
                raise InputError(
                    f"--init {self._path} has {name} {value}, not {getattr(settings, name)}: "
                    f"drop --{name}, or drop --init"
                )

    def write(
        self, files: ShardFiles, settings: Settings, freeze: bool, output: Output, budget: int
    ) -> Summary:
        """Write the first version of every shard and of the relations. Returns what matched."""
        graph = self._graph
        with (
            closing(Scratch(output.scratch)) as scratch,
            NpyWriter(output.work / "trained.npy", [graph.layout.nodes], np.uint8) as flags,
        ):
            rows = NamedRows(str(self._path), scratch, graph.types, graph.names.seed)
            for names, side, (vectors, state, trained) in self._blocks(raw=True):
                rows.add(
                    names, side, [vectors, _adapt(state, settings.accumulators, freeze), trained]
                )
            overlay = _Overlay(rows.join(graph.names, budget))

            def blocks(shard: Shard) -> Iterator[Learned]:
                for vectors, state in start_blocks(settings, shard):
                    overlay.onto([vectors, state, trained := np.zeros(len(vectors), bool)])
                    flags.append(trained)
                    yield vectors, state

            for shard in graph.layout.all_shards:
                files.write(shard, blocks(shard))
        files.entries["trained"] = output.stage("trained.npy", flags.checksum)
        if not overlay.matched:
            raise InputError(
                f"--init {self._path} has no node of {graph.path}: check how names are spelt"
            )
        relations = start_relations(settings, graph)
        matched_relations = self._copy_relations(relations, freeze)
        files.write_relations(relations)
        return {
            "matched_nodes": overlay.matched,
            "new_nodes": graph.layout.nodes - overlay.matched,
            "dropped_nodes": rows.count - overlay.matched,
            "matched_relations": matched_relations,
            "new_relations": graph.relation_count - matched_relations,
        }

    def laid_over(
        self, blocks: Iterable[np.ndarray], folder: Path, budget: int
    ) -> Iterator[np.ndarray]:
        """`blocks` of all nodes' vectors, with those that a reader of `--init` sees put back."""
        graph = self._graph
        with closing(Scratch(folder)) as scratch:
            rows = NamedRows(str(self._path), scratch, graph.types, graph.names.seed)
            for names, side, (vectors, *_) in self._blocks(raw=False):
                rows.add(names, side, [vectors])
            overlay = _Overlay(rows.join(graph.names, budget))
            for block in blocks:
                overlay.onto([block])
                yield block

    def _blocks(self, raw: bool) -> Iterator[tuple[pa.Array, int, tuple[np.ndarray, ...]]]:
        """With each block of names: vectors, their Adagrad state, and whether they have learned."""
        if not (model := self._model):
            blocks, self._unread = self._unread, None
            bipartite = self._graph.types
            for names, side, vectors in blocks or read_vectors(list_files([self._path]), bipartite):
                if not is_sound(vectors):
                    raise InputError(f"{self._path} has a value past {MAX_VALUE:g}: scale it down")
                yield names, side, (vectors, _outside_state(vectors), np.ones(len(names), bool))
            return
        for side, first, names, vectors in model.named_blocks(_BLOCK_BYTES):
            span = first, first + len(names)
            if raw and self.usual.get("smooth"):
                vectors = model.read(*span, "raw")
            state = model.read(*span, "state") if self.usual else _outside_state(vectors)
            yield names, side, (vectors, state, model.trained(np.arange(*span)))

    def _copy_relations(self, table: Learned, freeze: bool) -> int:
        if not (model := self._model) or not self.usual:
            return 0
        old = rows_in(self._graph.relation_names, model.relation_names)
        new = np.flatnonzero(old >= 0)
        state = _adapt(model.read_whole("relation-state"), table[1].shape[1], freeze)
        offsets = (self._graph.reverse_offset, model.reverse_offset), (0, 0)
        for offset, old_offset in offsets:
            table[0][new + offset] = model.relation_vectors[old[new] + old_offset]
            table[1][new + offset] = state[old[new] + old_offset]
        return len(new)


def _outside_state(vectors: np.ndarray) -> np.ndarray:
    """With no Adagrad state at all, the first step would be as large as a vector."""
    return np.ones((len(vectors), 1), np.float32)


def _adapt(state: np.ndarray, width: int, freeze: bool) -> np.ndarray:
    """Adagrad state at another width. Its sign marks a row as frozen."""
    state = np.abs(state)
    if state.shape[1] != width:
        state = np.repeat(state.mean(axis=1, keepdims=True), width, axis=1)
    return -np.maximum(state, np.finfo(np.float32).tiny) if freeze else state


class _Overlay:
    """Lays joined rows over fresh ones. Both come in the order of the nodes."""

    def __init__(self, joined: Iterator[tuple[np.ndarray, pa.Array, list[np.ndarray]]]) -> None:
        self._joined = joined
        self._head = next(joined, None)
        self._start = self.matched = 0

    def onto(self, columns: list[np.ndarray]) -> None:
        """Change the next block of rows in place."""
        start, stop = self._start, self._start + len(columns[0])
        while self._head:
            nodes, _, joined = self._head
            low, high = nodes.searchsorted([start, stop])
            for fresh, old in zip(columns, joined, strict=True):
                fresh[nodes[low:high] - start] = old[low:high]
            self.matched += int(high - low)
            if high < len(nodes):
                break
            self._head = next(self._joined, None)
        self._start = stop
