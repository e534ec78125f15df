"""`--init`: start from an earlier model's vectors, or from outside ones, matched by name."""

from collections.abc import Iterator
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
from stages.core.storage.spill import Scratch
from stages.core.tables.files import fingerprint, list_files
from stages.train_embeddings.table.settings import Settings
from stages.train_embeddings.table.state.shards import (
    Learned,
    ShardFiles,
    start_blocks,
    start_relations,
)

_BLOCK_BYTES = 8 << 20
# Outside vectors have no Adagrad state. With none, the first step would be as large as a vector.
_OUTSIDE_STATE = 1.0


class WarmStart:
    def __init__(self, path: Path, graph: Graph) -> None:
        self._path, self._graph = path, graph
        self._model = Model.open(path) if is_artifact(path) else None
        self.fingerprint: Any
        if self._model:
            if self._model.layout.bipartite != graph.layout.bipartite:
                raise InputError(f"only one of {path} and {graph.path} is bipartite: drop --init")
            if self._model.name == "sage":
                raise InputError(f"--init {path} is a network's: `gemb export` it, and give that")
            self.fingerprint = self._model.artifact.fingerprint
            self.inherited = {"model": self._model.name, "dim": self._model.dim}
        else:
            files = list_files([path])
            self.fingerprint = fingerprint(files)
            blocks = read_vectors(files, graph.layout.bipartite)
            first = next(blocks)
            self._outside = chain([first], blocks)
            self.inherited = {"dim": first[2].shape[1]}

    def check(self, settings: Settings) -> None:
        for name, value in self.inherited.items():
            if getattr(settings, name) != value:
                raise InputError(
                    f"--init {self._path} has {name} {value}, not {getattr(settings, name)}: "
                    f"drop --{name}, or drop --init"
                )

    def write(
        self, files: ShardFiles, settings: Settings, freeze: bool, folder: Path, budget: int
    ) -> Summary:
        """Write the first version of every shard and of the relations. Returns what matched."""
        graph = self._graph
        with closing(Scratch(folder)) as scratch:
            rows = NamedRows(str(self._path), scratch, graph.layout.bipartite, graph.names.seed)
            for names, side, (vectors, state) in self._blocks():
                rows.add(names, side, [vectors, _adapt(state, settings.accumulators, freeze)])
            overlay = _Overlay(rows.join(graph.names, budget))
            for shard in graph.layout.all_shards:
                files.write(shard, overlay.onto(shard, start_blocks(settings, shard)))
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
            "dropped_nodes": rows.runs.rows - overlay.matched,
            "matched_relations": matched_relations,
            "new_relations": graph.relation_count - matched_relations,
        }

    def _blocks(self) -> Iterator[tuple[pa.Array, int, Learned]]:
        if not (model := self._model):
            for names, side, vectors in self._outside:
                if not is_sound(vectors):
                    raise InputError(f"{self._path} has a value past {MAX_VALUE:g}: scale it down")
                yield names, side, (vectors, np.full((len(names), 1), _OUTSIDE_STATE, np.float32))
            return
        for side, first, names, vectors in model.named_blocks(_BLOCK_BYTES):
            yield names, side, (vectors, model.read(first, first + len(names), "state"))

    def _copy_relations(self, table: Learned, freeze: bool) -> int:
        if not (model := self._model):
            return 0
        old = rows_in(self._graph.relation_names, model.relation_names)
        new = np.flatnonzero(old >= 0)
        state = _adapt(model.read_whole("relation-state"), table[1].shape[1], freeze)
        offsets = (self._graph.reverse_offset, model.reverse_offset), (0, 0)
        for offset, old_offset in offsets:
            table[0][new + offset] = model.relation_vectors[old[new] + old_offset]
            table[1][new + offset] = state[old[new] + old_offset]
        return len(new)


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
        self.matched = 0

    def onto(self, shard: Shard, blocks: Iterator[Learned]) -> Iterator[Learned]:
        start = shard.start
        for table in blocks:
            stop = start + len(table[0])
            while self._head:
                nodes, _, columns = self._head
                low, high = nodes.searchsorted([start, stop])
                for fresh, old in zip(table, columns, strict=True):
                    fresh[nodes[low:high] - start] = old[low:high]
                self.matched += int(high - low)
                if high < len(nodes):
                    break
                self._head = next(self._joined, None)
            yield table
            start = stop
