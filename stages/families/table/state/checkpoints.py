"""Committing a run's files: as a checkpoint, or as the finished MODEL."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stages.core.graph.graph import VOCABULARY_FILES, Graph
from stages.core.graph.layout import Layout, Shard
from stages.core.graph.model import Model
from stages.core.runtime.memory import block_rows
from stages.core.storage.artifact import Artifact, FileEntry
from stages.core.storage.store import Output
from stages.families.common.model_writer import ModelWriter, by_shard
from stages.families.common.record import Record
from stages.families.table.settings import Settings
from stages.families.table.state.hub_files import HUB_NODES, scatter_hubs
from stages.families.table.state.shards import (
    Learned,
    ShardFiles,
    adapt_state,
    start_blocks,
    start_relations,
)

_BEST = "best-"


class Checkpoints:
    """A checkpoint names every shard's newest file. Shards that did not change are not copied."""

    def __init__(
        self, output: Output, graph: Graph, settings: Settings, earlier: Artifact | None
    ) -> None:
        self._output, self._graph, self._settings = output, graph, settings
        self.writer = ModelWriter(
            output, graph.artifact.meta, settings.model, settings.model, settings.stored()
        )
        stored = earlier.files if earlier else {}
        current = {key: entry for key, entry in stored.items() if not key.startswith(_BEST)}
        # Training goes on from the vectors as they were before smoothing.
        for key in [key for key in current if key.startswith("raw-")]:
            current[key.replace("raw", "vectors", 1)] = current.pop(key)
        self.files = ShardFiles(output, graph, settings, current)
        self._best = {key: entry for key, entry in stored.items() if key.startswith(_BEST)}
        if not earlier:
            current |= self._copy_vocabulary()

    def recut(self, earlier: Artifact) -> None:
        """Write the rows again if this run has other partitions or accumulators than `earlier`."""
        old = Settings(**earlier.meta["settings"])
        same_cut = Layout.of(earlier.meta) == self._graph.layout
        if same_cut and old.accumulators == self._settings.accumulators:
            return
        self._recut(earlier, old, self.files)
        if self._best:
            best = ShardFiles(self._output, self._graph, self._settings, self.best())
            best.folder = _BEST
            (self._output.work / best.folder).mkdir()
            self._recut(earlier, old, best)
            self._best = {_BEST + key: entry for key, entry in best.entries.items()}

    def _recut(self, earlier: Artifact, old: Settings, files: ShardFiles) -> None:
        entries, width = dict(files.entries), self._settings.accumulators
        model = Model(Artifact(earlier.path, {"meta": earlier.meta, "files": entries}))

        def old_blocks(shard: Shard) -> Iterator[Learned]:
            if shard.key("vectors") not in entries:
                yield from start_blocks(old, self._graph, shard)
                return
            for first, vectors in model.blocks(shard.start, shard.stop, block_rows(16 * old.dim)):
                yield vectors, model.read(first, first + len(vectors), "state")

        rows = (
            np.hstack([vectors, adapt_state(state, width)])
            for shard in model.layout.all_shards
            for vectors, state in old_blocks(shard)
        )
        for shard in model.layout.all_shards:
            for content in ("vectors", "state"):
                files.entries.pop(shard.key(content), None)
        for shard, blocks in by_shard(self._graph.layout, rows):
            files.write(shard, ((each[:, : old.dim], each[:, old.dim :]) for each in blocks))

    def _copy_vocabulary(self) -> dict[str, FileEntry]:
        return {key: self._output.stage_copy(self._graph.artifact, key) for key in VOCABULARY_FILES}

    def load_relations(self) -> Learned:
        vectors, state = start_relations(self._settings, self._graph)
        if "relation-vectors" in self.files.entries:
            self.files.load("relation-vectors", vectors)
            self.files.load("relation-state", state)
        return vectors, state

    def share_files(self) -> None:
        """Tell other ranks of new files. A lone process has nobody to tell."""

    def commit(self, record: Record) -> None:
        self.writer.checkpoint({**self.files.entries, **self._best}, record)

    def keep_as_best(self) -> None:
        """Call it after `latest`, and `commit` next, before these files can be overwritten."""
        self._best = {_BEST + key: entry for key, entry in self._of_model().items()}

    def latest(self) -> dict[str, FileEntry]:
        """Partitions that no edge has brought into the buffer get their files now."""
        scatter_hubs(self.files)
        for shard in self._graph.layout.all_shards:
            if not self.files.has(shard):
                self.files.write(shard, start_blocks(self._settings, self._graph, shard))
        return self._of_model()

    def _of_model(self) -> dict[str, FileEntry]:
        return {key: entry for key, entry in self.files.entries.items() if key != HUB_NODES}

    def best(self) -> dict[str, FileEntry]:
        best = {key.removeprefix(_BEST): entry for key, entry in self._best.items()}
        return best or self.latest()

    def as_model(self, files: dict[str, FileEntry]) -> Model:
        """A MODEL that reads files which are not committed yet."""
        manifest = {"meta": self.writer.meta(Record()), "files": files}
        return _StagedModel(Artifact(self._output.path, manifest), self._output)


@dataclass(frozen=True)
class _StagedModel(Model):
    output: Output

    def path_of(self, key: str) -> Path:
        return self.output.locate(self.artifact.files[key])


def check_disk_space(output: Output, graph: Graph, settings: Settings, copies: int) -> None:
    """Raise unless there is room for `copies` more of the table, and the smoothed vectors."""
    need = copies * (graph.layout.nodes + settings.hubs) * settings.plan(graph).row_bytes
    need += 4 * graph.layout.nodes * settings.dim * bool(settings.smooth)
    need += sum(graph.artifact.files[key]["size"] for key in VOCABULARY_FILES)
    output.check_disk_space(need, "lower --dim")
