"""From a piece of the plan to batches: edges as rows of the buffer, and their negatives."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.storage.artifact import damaged_file
from stages.train_embeddings.table.epoch_plan import Piece
from stages.train_embeddings.table.options import ALL_NEGATIVES
from stages.train_embeddings.table.row_kernels import draw_negatives
from stages.train_embeddings.table.settings import Settings
from stages.train_embeddings.table.state.buffer import Buffer
from stages.train_embeddings.table.streams import Stream


class Edges(NamedTuple):
    """`ends[0]` holds the heads, and `ends[1]` the tails."""

    ends: np.ndarray
    relations: np.ndarray
    weights: np.ndarray


def load_edges(graph: Graph, piece: Piece, seed: int) -> Edges:
    edges = graph.read_edges("train", piece.starts, piece.sizes)
    rng = np.random.default_rng([seed, Stream.EDGE_ORDER, piece.epoch, piece.number])
    order = rng.permutation(len(edges))
    edges = edges.take(order, axis=0)
    weights = graph.read_weights(piece.starts, piece.sizes)[order]
    return Edges(edges[:, ::2].T.copy(), edges[:, 1].astype(np.int64), weights)


class Chunk(NamedTuple):
    """Edges that share their negatives.

    `rows` lists buffer rows: each side's negatives, then the heads, then the tails.
    `corrections` is added to the negatives' scores, so that they stand for all nodes.
    """

    rows: np.ndarray
    negative_counts: list[int]
    corrections: np.ndarray
    relations: np.ndarray
    weights: np.ndarray
    # Relation prediction trains one direction in a chunk, and they take turns.
    turn: int


@dataclass(frozen=True)
class Batch:
    source: "Batches"
    step: int
    start: int
    stop: int
    lr: float

    @property
    def chunk_count(self) -> int:
        return min(self.source.settings.chunks, self.stop - self.start)

    def chunk(self, index: int) -> Chunk:
        size, count = self.stop - self.start, self.chunk_count
        low, high = (self.start + size * each // count for each in (index, index + 1))
        return self.source.chunk(slice(low, high), self.step + index)


class Batches:
    """The batches of one piece, while its partitions are in the buffer."""

    def __init__(
        self, piece: Piece, edges: Edges, buffer: Buffer, graph: Graph, settings: Settings
    ) -> None:
        self.settings = settings
        self._buffer, self._edges = buffer, edges
        layout = graph.layout
        self.steps = -(-len(edges.relations) // settings.batch_size)
        address = np.random.SeedSequence(
            [settings.seed, Stream.NEGATIVES, piece.epoch, piece.number]
        )
        self._address = address.generate_state(1, np.uint64)[0]

        slots = len(buffer.vectors) // layout.partition_rows
        self._slot_ranges = np.zeros((len(layout.sides), slots, 2), np.int64)
        shifts = np.full((len(layout.sides), layout.partitions), -(2**40))
        for partition in piece.residents:
            for shard in layout.shards(partition):
                rows = buffer.rows_of(shard)
                shifts[shard.side, partition] = rows.start - shard.start
                slot = rows.start // layout.partition_rows
                self._slot_ranges[shard.side, slot] = rows.start, shard.size
        for ends, side in zip(edges.ends, (0, layout.tail_side), strict=True):
            rows_of_ends = ends + shifts[side][layout.partition_of(ends, side)]
            if rows_of_ends.min(initial=0) < 0:
                raise damaged_file(graph.artifact.file("train"), "has an edge in the wrong bucket")
            ends[:] = rows_of_ends

        self._pools = list(edges.ends) if layout.bipartite else [edges.ends.ravel()]
        self._degree_total = 2 * graph.edge_count("train") // len(layout.sides)
        self._everyone = None
        if settings.negatives == ALL_NEGATIVES:
            self._everyone = [
                np.r_[tuple(buffer.rows_of(layout.shard(side, p)) for p in piece.residents)]
                for side in range(len(layout.sides))
            ]

    def span(self, step: int) -> tuple[int, int]:
        """Steps are of equal size, so that none is too small to be worth its negatives."""
        count = len(self._edges.relations)
        return count * step // self.steps, count * (step + 1) // self.steps

    def chunk(self, edges: slice, turn: int) -> Chunk:
        sides = self._buffer.layout.sides
        counts = [self.settings.negatives] * len(sides)
        if self._everyone:
            counts = [len(rows) for rows in self._everyone]
        total, size = sum(counts), edges.stop - edges.start
        rows, corrections = np.empty(total + 2 * size, np.int32), np.empty(total, np.float32)
        rows[total:] = self._edges.ends[:, edges].ravel()
        for side, count in enumerate(counts):
            part = slice(side * counts[0], side * counts[0] + count)
            if self._everyone:
                rows[part] = self._everyone[side]
                corrections[part] = np.log(sides[side] / max(count, 1))
            else:
                draw_negatives(
                    self._address,
                    2 * edges.start + side,
                    self._pools[side],
                    self._slot_ranges[side],
                    self._buffer.degrees,
                    self.settings.degree_fraction,
                    sides[side],
                    self._degree_total,
                    rows[part],
                    corrections[part],
                )
        relations, weights = self._edges.relations[edges], self._edges.weights[edges]
        return Chunk(rows, counts, corrections, relations, weights, turn % 2)
