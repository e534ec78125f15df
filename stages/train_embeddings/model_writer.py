"""Writing a MODEL, or a checkpoint of one. Every trainer family ends here."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stages.core.graph.graph import Graph, vocabulary_meta
from stages.core.graph.layout import Layout
from stages.core.graph.model import is_sound
from stages.core.runtime.job import Summary
from stages.core.storage.artifact import CHECKPOINT, FileEntry
from stages.core.storage.npy import NpyWriter
from stages.core.storage.store import Output
from stages.train_embeddings.record import Record, diverged
from stages.train_embeddings.trained import nodes_with_an_edge, weighted_degrees


@dataclass
class ModelWriter:
    """`vocabulary` is a GRAPH's meta, `settings` are as stored, and `more` is further meta."""

    output: Output
    vocabulary: dict[str, Any]
    model: str
    score: str
    settings: dict[str, Any]
    more: dict[str, Any] = field(default_factory=dict)

    def write_vectors(
        self, blocks: Iterable[np.ndarray], content: str = "vectors"
    ) -> dict[str, FileEntry]:
        """Cut the rows of all nodes, in order and in blocks of any size, into a file a shard."""
        layout = Layout.of(self.vocabulary)
        files, dim, blocks = {}, self.settings["dim"], iter(blocks)
        rest = np.zeros((0, dim), np.float32)
        for shard in layout.all_shards:
            name, left = f"{shard.key(content)}.npy", shard.size
            with NpyWriter(self.output.work / name, (left, dim), np.float32) as writer:
                while left:
                    rest = rest if len(rest) else next(blocks)
                    if not is_sound(rows := rest[:left]):
                        raise diverged("a vector overflowed", self.settings.get("lr", 0))
                    writer.append(rows)
                    rest, left = rest[len(rows) :], left - len(rows)
            files[shard.key(content)] = self.output.stage(name, writer.checksum)
        return files

    def write_trained(self, graph: Graph, trained: np.ndarray) -> dict[str, FileEntry]:
        """Which nodes have learned. That takes no file if it is those with an edge.

        Of a weighted graph, also what `gemb embed` needs to weigh new edges as the old ones were.
        """
        self.vocabulary = {**self.vocabulary, "untrained_nodes": len(trained) - int(trained.sum())}
        arrays = {}
        if not np.array_equal(trained, nodes_with_an_edge(graph)):
            arrays["trained"] = trained.view(np.uint8)
        if "weights" in graph.artifact.files:
            self.more = self.more | {
                "mean_weight": graph.artifact.meta["mean_weight"],
                "min_weight": graph.artifact.manifest["options"].get("min_weight"),
            }
            arrays["weighted-degrees"] = weighted_degrees(graph)
        return {key: self.output.stage_array(key, array) for key, array in arrays.items()}

    def meta(self, record: Record) -> dict[str, Any]:
        return {
            **vocabulary_meta(self.vocabulary),
            "model": self.model,
            "score": self.score,
            "dim": self.settings["dim"],
            "settings": self.settings,
            "record": record.stored(),
            **self.more,
        }

    def checkpoint(self, files: dict[str, FileEntry], record: Record) -> None:
        self.output.commit(files, self.meta(record), {}, CHECKPOINT)

    def finish(self, files: dict[str, FileEntry], record: Record, summary: Summary) -> Summary:
        if "relation-vectors" not in files:
            rows = self.vocabulary["relations"] * (1 if self.vocabulary["undirected"] else 2)
            empty = self.output.stage_array("relation-vectors", np.zeros((rows, 0), np.float32))
            files = {**files, "relation-vectors": empty}
        nodes = sum(self.vocabulary["sides"])
        shape = {"model": self.model, "dim": self.settings["dim"], "nodes": nodes}
        summary = {**shape, **summary, "settings": self.settings}
        return self.output.commit(dict(sorted(files.items())), self.meta(record), summary)
