"""Writing a MODEL, or a checkpoint of one. Every trainer family ends here."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stages.core.graph.graph import Graph, vocabulary_meta
from stages.core.graph.layout import Layout, Shard
from stages.core.graph.model import is_sound
from stages.core.graph.seen import SEEN_EDGES, SeenEdges
from stages.core.runtime.job import Summary
from stages.core.storage.artifact import CHECKPOINT, FileEntry
from stages.core.storage.npy import NpyWriter
from stages.core.storage.store import Output
from stages.families.common.record import Record, diverged
from stages.families.common.trained import nodes_with_an_edge, weighted_degrees


def by_shard(
    layout: Layout, blocks: Iterable[np.ndarray]
) -> Iterator[tuple[Shard, Iterator[np.ndarray]]]:
    """Each shard with its own part of the rows of all nodes. Take all of one before the next."""
    blocks, rest = iter(blocks), np.zeros(0)

    def part(left: int) -> Iterator[np.ndarray]:
        nonlocal rest
        while left:
            rest = rest if len(rest) else next(blocks)
            rows, rest = rest[:left], rest[left:]
            left -= len(rows)
            yield rows

    return ((shard, part(shard.size)) for shard in layout.all_shards)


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
        files, dim = {}, self.settings["dim"]
        for shard, own in by_shard(Layout.of(self.vocabulary), blocks):
            name = f"{shard.key(content)}.npy"
            with NpyWriter(self.output.work / name, (shard.size, dim), np.float32) as writer:
                for rows in own:
                    if not is_sound(rows):
                        raise diverged("a vector overflowed", self.settings.get("lr", 0))
                    writer.append(rows)
            files[shard.key(content)] = self.output.stage(name, writer.checksum)
        return files

    def write_trained(self, graph: Graph, trained: np.ndarray) -> dict[str, FileEntry]:
        """Store which nodes have learned. That takes no file if they are those with an edge.

        For a weighted graph, also store what `gemb embed` needs to weigh new edges like the old.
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
        # The names differ from those of `--init`'s marks, which a checkpoint may still need.
        return {key: self.output.stage_array(f"all-{key}", each) for key, each in arrays.items()}

    def write_seen(
        self, own: SeenEdges, inherited: SeenEdges | None = None
    ) -> dict[str, FileEntry]:
        """Store the edges that the vectors have learnt from: in this run, and before it."""
        seen = own | (inherited or SeenEdges())
        self.more = self.more | {
            "seen": seen.meta,
            "inherits": bool(inherited and len(inherited.rows)),
        }
        return {SEEN_EDGES: self.output.stage_array(SEEN_EDGES, seen.rows)}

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
