"""Finishing a trained table for its readers: smoothing it, and marking untrained nodes."""

from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.runtime.job import Progress
from stages.core.runtime.memory import block_rows, blocks, working_memory
from stages.core.runtime.threads import Team
from stages.core.storage.artifact import FileEntry
from stages.families.common.propagation.smoothing import smooth
from stages.families.common.record import Record
from stages.families.common.trained import linked_nodes
from stages.families.table.chunks import load_edges, shuffled
from stages.families.table.epoch_plan import EpochPlan
from stages.families.table.hubs import Hubs
from stages.families.table.settings import Settings
from stages.families.table.state.checkpoints import Checkpoints
from stages.families.table.warm_start import WarmStart

Files = dict[str, FileEntry]


@dataclass(frozen=True)
class Finishing:
    """The vectors that `kept` brought have not trained, and must reach the readers as they were."""

    graph: Graph
    settings: Settings
    hubs: Hubs
    checkpoints: Checkpoints
    kept: WarmStart | None
    team: Team
    progress: Progress

    def smoothed(self, files: Files, memory: int) -> Files:
        if not self.settings.smooth:
            return files
        writer, raw = self.checkpoints.writer, self.checkpoints.as_model(files)
        folder = writer.output.scratch
        smoothed = smooth(
            self.graph, raw, self.settings.smooth, self.team, memory, folder, self.progress
        )
        if self.kept:
            smoothed = self.kept.laid_over(smoothed, folder, working_memory(memory))
        written, files = writer.write_vectors(smoothed, "smoothed"), dict(files)
        for shard in self.graph.layout.all_shards:
            files[shard.key("raw")] = files[shard.key("vectors")]
            files[shard.key("vectors")] = written[shard.key("smoothed")]
        return files

    def marked(self, files: Files, plan: EpochPlan, record: Record) -> Files:
        """A node has learned from an edge of some weight, in this run or in that of `--init`."""
        graph, model = self.graph, self.checkpoints.as_model(files)
        trained = linked_nodes(graph) if record.epoch else self._reached(plan, record)
        if self.kept and record.edges_done:
            for start, stop in blocks(0, graph.layout.nodes, block_rows(4 * self.settings.dim)):
                trained[start:stop] &= model.read(start, stop, "state")[:, 0] >= 0
        if "trained" in files:
            trained |= model.read_whole("trained").view(bool)
        files = {key: entry for key, entry in files.items() if key != "trained"}
        return files | self.checkpoints.writer.write_trained(graph, trained)

    def _reached(self, plan: EpochPlan, record: Record) -> np.ndarray:
        """The ends of the edges that an unfinished first epoch has trained."""
        reached = np.zeros(self.graph.layout.nodes, bool)
        begun = record.piece + (self.settings.workers if record.step else 0)
        for each in plan.of_all_ranks():
            for piece in takewhile(lambda piece: piece.number < begun, each.pieces(0)):
                edges = shuffled(load_edges(self.graph, piece, self.settings, self.hubs))
                steps = edges.chunks if piece.number < record.piece else edges.chunks[: record.step]
                count = steps[..., 1].max(initial=0)
                reached[edges.ends[:, :count][:, edges.weights[:count] > 0]] = True
        return reached
