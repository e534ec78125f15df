"""Committing a run's files: as a checkpoint, or as the finished MODEL."""

from dataclasses import dataclass
from pathlib import Path

from stages.core.graph.graph import VOCABULARY_FILES, Graph
from stages.core.graph.model import Model
from stages.core.storage.artifact import Artifact, FileEntry
from stages.core.storage.store import Output
from stages.train_embeddings.model_writer import ModelWriter
from stages.train_embeddings.record import Record
from stages.train_embeddings.table.settings import Settings
from stages.train_embeddings.table.state.shards import (
    Learned,
    ShardFiles,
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
        for shard in graph.layout.all_shards:
            if raw := current.pop(shard.key("raw"), None):
                current[shard.key("vectors")] = raw
        self.files = ShardFiles(output, settings, current)
        self._best = {key: entry for key, entry in stored.items() if key.startswith(_BEST)}
        if not earlier:
            current |= self._copy_vocabulary()

    def _copy_vocabulary(self) -> dict[str, FileEntry]:
        return {key: self._output.stage_copy(self._graph.artifact, key) for key in VOCABULARY_FILES}

    def load_relations(self) -> Learned:
        vectors, state = start_relations(self._settings, self._graph)
        if "relation-vectors" in self.files.entries:
            self.files.load("relation-vectors", vectors)
            self.files.load("relation-state", state)
        return vectors, state

    def share_files(self) -> None:
        """With other ranks. A lone process has none."""

    def commit(self, record: Record) -> None:
        self.writer.checkpoint({**self.files.entries, **self._best}, record)

    def keep_as_best(self) -> None:
        """Call `commit` next, before these files can be overwritten."""
        self._best = {_BEST + key: entry for key, entry in self.files.entries.items()}

    def latest(self) -> dict[str, FileEntry]:
        """Partitions that no edge has brought into the buffer get their files now."""
        for shard in self._graph.layout.all_shards:
            if not self.files.has(shard):
                self.files.write(shard, start_blocks(self._settings, shard))
        return dict(self.files.entries)

    def best(self) -> dict[str, FileEntry]:
        best = {key.removeprefix(_BEST): entry for key, entry in self._best.items()}
        return best or self.latest()

    def as_model(self, files: dict[str, FileEntry]) -> Model:
        """For reading files that are not committed yet."""
        manifest = {"meta": self.writer.meta(Record()), "files": files}
        return _StagedModel(Artifact(self._output.path, manifest), self._output)


@dataclass(frozen=True)
class _StagedModel(Model):
    output: Output

    def path_of(self, key: str) -> Path:
        return self.output.locate(self.artifact.files[key])


def check_disk_space(output: Output, graph: Graph, settings: Settings, copies: int) -> None:
    """For `copies` more of the table, and the smoothed vectors."""
    need = copies * settings.plan(graph).table_bytes
    need += 4 * graph.layout.nodes * settings.dim * bool(settings.smooth)
    need += sum(graph.artifact.files[key]["size"] for key in VOCABULARY_FILES)
    output.check_disk_space(need, "lower --dim")
