"""Every value that a training run depends on."""

from dataclasses import dataclass
from typing import Any

from stages.core.graph.budget import (
    BufferPlan,
    adagrad_width,
)
from stages.core.graph.graph import Graph
from stages.core.scores.function import ScoreFunction, score_function
from stages.core.storage.fields import spell_out
from stages.train_embeddings.table.options import ALL_NEGATIVES

EPSILON = 1e-10
_STORED = """model dim epochs negatives degree_fraction batch_size lr n3 relation_weight staleness
    device precision seed buffer per_element chunks piece_edges"""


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

    def stored(self) -> dict[str, Any]:
        return spell_out(self, _STORED)

    @property
    def score(self) -> ScoreFunction:
        return score_function(self.model)

    @property
    def chunk_edges(self) -> int:
        return -(-self.batch_size // self.chunks)

    @property
    def accumulators(self) -> int:
        return adagrad_width(self.dim, self.per_element)

    @property
    def steps_between_drains(self) -> int:
        """A drain idles the pipeline, and on a GPU it also waits for the device."""
        return 64 * (self.staleness + 1) if self.staleness or self.device == "cuda" else 1

    def plan(self, graph: Graph) -> BufferPlan:
        return BufferPlan(graph.layout, self.dim, self.buffer, self.per_element)

    def negative_counts(self, graph: Graph) -> list[int]:
        """The most negatives that a chunk has on each side."""
        layout = graph.layout
        if self.negatives != ALL_NEGATIVES:
            return [self.negatives] * len(layout.sides)
        return [
            min(size, self.buffer * layout.shard_rows(side))
            for side, size in enumerate(layout.sides)
        ]

    def relation_shape(self, graph: Graph) -> tuple[int, int]:
        rows = graph.relation_count + graph.reverse_offset
        return rows, self.score.relation.width(self.dim)

    def flops_per_edge(self, graph: Graph) -> int:
        relations = self.relation_shape(graph)[0] if self.relation_weight else 0
        return 6 * self.dim * (2 * max(self.negative_counts(graph)) + relations)

    def step_bytes(self, graph: Graph, threads: int) -> int:
        """The relations, the batches in flight, and each thread's scores and queries."""
        negatives, queries = self.negative_counts(graph), 2 * self.chunk_edges
        relation_rows, width = self.relation_shape(graph)
        touched = relation_rows if self.relation_weight else min(relation_rows, queries)
        relations = (2 * relation_rows + self.chunks * touched) * width
        batch = 2 * self.chunks * (queries + sum(negatives)) * self.dim
        columns = max(*negatives, relation_rows if self.relation_weight else 0)
        scratch = (queries * (columns + 2 * self.dim) + columns * self.dim) * 3 // 2
        return 4 * (relations + (self.staleness + 1) * batch + min(threads, self.chunks) * scratch)
