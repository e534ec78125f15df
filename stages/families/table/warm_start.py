"""`--init`: start from an earlier model's vectors, or from outside ones, matched by name."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.join import Joined
from stages.core.graph.layout import Shard
from stages.core.graph.names import rows_in
from stages.core.graph.seen import SeenEdges, check_unseen
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Summary
from stages.core.storage.npy import NpyWriter
from stages.core.storage.spill import Scratch
from stages.core.storage.store import Output
from stages.families.common.earlier_vectors import EarlierVectors
from stages.families.registry import family_of
from stages.families.table.family import FAMILY
from stages.families.table.settings import Settings
from stages.families.table.state.shards import (
    Learned,
    ShardFiles,
    adapt_state,
    start_blocks,
    start_relations,
)


class WarmStart:
    """`fixed` holds the settings that a run must share with it, and `usual` those it inherits."""

    def __init__(self, path: Path, graph: Graph) -> None:
        self._path, self._graph = path, graph
        self._earlier = earlier = EarlierVectors(path, graph)
        self._model, self.fingerprint = earlier.model, earlier.fingerprint
        self.fixed: dict[str, Any] = {"dim": earlier.dim}
        self.usual: dict[str, Any] = {}
        if model := earlier.model:
            if model.is_network:
                raise InputError(f"--init {path} is a network's: `gemb export` it, and give that")
            self.fixed = {"model": model.artifact.meta["score"], **self.fixed}
            if family_of(model.name) is FAMILY:
                self.usual = model.artifact.meta["settings"]

    @property
    def vector_ids(self) -> list[str]:
        return self._model.vector_ids if self._model else []

    def seen_edges(self) -> SeenEdges:
        return self._earlier.seen_edges()

    def check_unseen(self, split: str) -> None:
        if self._model:
            check_unseen(self._model, self._graph, split, self.seen_edges())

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

        def columns(vectors: np.ndarray, first: int) -> list[np.ndarray]:
            vectors, state, trained = self._as_trained(vectors, first)
            return [vectors, _adapt(state, settings.accumulators, freeze), trained]

        with (
            closing(Scratch(output.scratch)) as scratch,
            NpyWriter(output.work / "trained.npy", [graph.layout.nodes], np.uint8) as flags,
        ):
            overlay = _Overlay(self._earlier.join(columns, scratch, budget))

            def blocks(shard: Shard) -> Iterator[Learned]:
                for vectors, state in start_blocks(settings, graph, shard):
                    overlay.onto([vectors, state, trained := np.zeros(len(vectors), bool)])
                    flags.append(trained)
                    yield vectors, state

            for shard in graph.layout.all_shards:
                files.write(shard, blocks(shard))
        files.entries["trained"] = output.stage("trained.npy", flags.checksum)
        matches = self._earlier.matches()
        relations = start_relations(settings, graph)
        matched_relations = self._copy_relations(relations, freeze)
        files.write_relations(relations)
        return {
            **matches,
            "matched_relations": matched_relations,
            "new_relations": graph.relation_count - matched_relations,
        }

    def laid_over(
        self, blocks: Iterable[np.ndarray], folder: Path, budget: int
    ) -> Iterator[np.ndarray]:
        """`blocks` of all nodes' vectors, with those that a reader of `--init` sees put back."""
        with closing(Scratch(folder)) as scratch:
            overlay = _Overlay(self._earlier.join(lambda vectors, _: [vectors], scratch, budget))
            for block in blocks:
                overlay.onto([block])
                yield block

    def _as_trained(self, vectors: np.ndarray, first: int) -> tuple[np.ndarray, ...]:
        """A block's vectors before smoothing, their Adagrad state, and which have learned."""
        if not (model := self._model):
            # `gemb export` and `gemb embed` write zeros for a node that has not learned.
            return vectors, _outside_state(vectors), np.count_nonzero(vectors, axis=1) > 0
        span = first, first + len(vectors)
        if self.usual.get("smooth"):
            vectors = model.read(*span, "raw")
        state = model.read(*span, "state") if self.usual else _outside_state(vectors)
        return vectors, state, model.trained(np.arange(*span))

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
    state = adapt_state(np.abs(state), width)
    return -np.maximum(state, np.finfo(np.float32).tiny) if freeze else state


class _Overlay:
    """Lays joined rows over fresh ones. Both come in the order of the nodes."""

    def __init__(self, joined: Iterator[Joined]) -> None:
        self._joined = joined
        self._head = next(joined, None)
        self._start = 0

    def onto(self, columns: list[np.ndarray]) -> None:
        """Change the next block of rows in place."""
        start, stop = self._start, self._start + len(columns[0])
        while self._head:
            nodes, _, joined = self._head
            low, high = nodes.searchsorted([start, stop])
            for fresh, old in zip(columns, joined, strict=True):
                fresh[nodes[low:high] - start] = old[low:high]
            if high < len(nodes):
                break
            self._head = next(self._joined, None)
        self._start = stop
