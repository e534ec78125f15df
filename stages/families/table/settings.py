"""Every value that a training run depends on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.layout import Layout
from stages.core.planning.budget import BufferPlan, adagrad_width
from stages.core.scores.centres import type_centres
from stages.core.scores.function import ScoreFunction, score_function
from stages.core.storage.fields import spell_out
from stages.families.table.options import ALL_NEGATIVES

EPSILON = 1e-10
# A sync interval is long enough to hide the Python around it, and short enough to stop after.
_SYNC_FLOPS = 5e10
_SYNC_STEPS = 64
# An interval's rows are listed ahead, which must not take much memory.
_SYNC_SLOTS = 1 << 20
_TILE_EDGES = 64
# Ranks combine their copies of the relations and the resident types after at most so many steps,
# and at least so often in an epoch for each rank. Copies that drift apart cost accuracy.
_COMBINE_STEPS, _COMBINES = 8, 16
_STORED = """model dim epochs negatives degree_fraction batch_size lr n3 relation_weight staleness
    device precision seed buffer per_element chunks piece_edges smooth cold_lr workers
    type_spread centre_seed hubs"""


@dataclass(frozen=True)
class Settings:
    model: str
    dim: int
    epochs: int
    negatives: int
    degree_fraction: float
    batch_size: int
    lr: float
    n3: float
    relation_weight: float
    staleness: int
    device: str
    precision: str
    seed: int
    buffer: int
    per_element: bool
    chunks: int
    piece_edges: int
    smooth: float = 0.0
    # The rate of the run that began from noise. A warm start takes a share of it.
    cold_lr: float | None = None
    workers: int = 1
    # The standard deviation of the types' centres, and their seed, which is None if there are none.
    type_spread: float = 0.0
    centre_seed: int | None = None
    hubs: int = 0

    def stored(self) -> dict[str, Any]:
        return spell_out(self, _STORED)

    @property
    def score(self) -> ScoreFunction:
        return score_function(self.model)

    @property
    def adapts_n3(self) -> bool:
        """Within types, adaptive N3 ends too low on dense graphs and too high on sparse ones."""
        return self.score.adapts_n3 and not self.type_spread

    @property
    def chunk_edges(self) -> int:
        return -(-self.batch_size // self.chunks)

    @property
    def accumulators(self) -> int:
        return adagrad_width(self.dim, self.per_element)

    @property
    def splits_groups(self) -> bool:
        """Whether a rank draws negatives from the answer's group alone, and not from both.

        That raises the recall of logs. Knowledge graphs gain more from the larger pool.
        """
        return self.workers > 1 and not self.score.has_relations

    def centres(self, graph: Graph) -> np.ndarray:
        return type_centres(graph.types.names, self.dim, self.type_spread, self.centre_seed)

    def plan(self, graph: Graph) -> BufferPlan:
        return BufferPlan(
            graph.layout, self.dim, self.buffer, self.per_element, self.workers, self.hubs
        )

    def takes_all(self, type_size: int) -> bool:
        """Whether all of a type's nodes in the buffer are negatives, and none is drawn."""
        return self.negatives == ALL_NEGATIVES or type_size <= self.negatives

    def type_negatives(self, layout: Layout) -> np.ndarray:
        """The most negatives that a chunk has of each type."""
        return np.array(
            [
                min(size, self.buffer * layout.shard_rows(node_type))
                if self.takes_all(size)
                else self.negatives
                for node_type, size in enumerate(layout.sizes)
            ]
        )

    def negative_counts(self, graph: Graph) -> list[int]:
        """The room for a chunk's negatives: for heads and, if an edge joins two classes, tails."""
        counts = self.type_negatives(graph.layout)[graph.signatures.pairs].max(axis=0).tolist()
        return counts[:1] if graph.signatures.within_types and not self.splits_groups else counts

    def relation_shape(self, graph: Graph) -> tuple[int, int]:
        return graph.relation_rows, self.score.relation.width(self.dim)

    def flops_per_edge(self, graph: Graph) -> int:
        relations = self.relation_shape(graph)[0] if self.relation_weight else 0
        return 6 * self.dim * (2 * max(self.negative_counts(graph)) + relations)

    def slots(self, graph: Graph) -> int:
        """The node rows that a step reads, with their repeats."""
        return self.chunks * (2 * self.chunk_edges + sum(self.negative_counts(graph)))

    def sync_steps(self, graph: Graph) -> int:
        """The steps of a sync interval, at whose end the pipeline drains and the ranks agree.

        A drain idles the pipeline, and waits for a GPU.
        """
        if self.workers > 1 and (self.score.has_relations or graph.layout.resident or self.hubs):
            epoch_steps = graph.edge_count("train") // (self.workers * self.batch_size)
            return max(1, min(_COMBINE_STEPS, epoch_steps // (_COMBINES * self.workers)))
        if self.device == "cuda":
            return _SYNC_STEPS * (self.staleness + 1)
        steps = int(_SYNC_FLOPS / (self.batch_size * self.flops_per_edge(graph)))
        steps = min(steps, _SYNC_SLOTS // self.slots(graph))
        return max(min(steps, _SYNC_STEPS), 1 + 8 * self.staleness)

    def chunk_relations(self, graph: Graph) -> int:
        """The most rows of the relations' table that a chunk reads."""
        rows, width = self.relation_shape(graph)
        return rows if self.relation_weight else min(rows, 2 * self.chunk_edges) if width else 0

    @property
    def tile_edges(self) -> int:
        """The edges that the CPU scores at once. More would push their rows out of its cache."""
        return min(self.chunk_edges, _TILE_EDGES)

    def step_bytes(self, graph: Graph) -> int:
        """The host's arrays, with a thread for each chunk, so that no shape depends on threads."""
        negatives, touched = self.negative_counts(graph), self.chunk_relations(graph)
        relation_rows, width = self.relation_shape(graph)
        slots = self.slots(graph)
        relations = (2 * relation_rows + self.chunks * touched) * width
        in_flight = (self.staleness + 1) * slots * self.dim
        if self.device == "cuda":
            return 4 * (relations + in_flight)
        plan = 4 * self.sync_steps(graph) * (slots + self.chunks * touched)
        candidates = [*negatives, touched if self.relation_weight else 0]
        tile = 2 * self.tile_edges
        vectors = 4 * sum(candidates) + 2 * touched + 6 * tile
        thread = vectors * self.dim + 3 * tile * max(candidates) // 2 + 8 * slots + relation_rows
        return 4 * (relations + in_flight + plan + self.chunks * thread)
