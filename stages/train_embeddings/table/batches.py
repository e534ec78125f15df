"""From a piece of the plan to batches: edges as rows of the buffer, and their negatives."""

from typing import NamedTuple

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.runtime.jit import lean_kernel
from stages.core.storage.artifact import damaged_file
from stages.train_embeddings.table.epoch_plan import Piece
from stages.train_embeddings.table.negatives import NO_ROW, Source
from stages.train_embeddings.table.options import ALL_NEGATIVES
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
    return Edges(edges[:, ::2].T.copy(), edges[:, 1].copy(), weights)


class Batch(NamedTuple):
    """One step: the edges from `start` to `stop`, with its rate and its N3 weight."""

    source: Source
    step: int
    start: int
    stop: int
    lr: float
    n3: float


class Batches:
    """The batches of one piece, while its partitions are in the buffer."""

    def __init__(
        self, piece: Piece, edges: Edges, buffer: Buffer, graph: Graph, settings: Settings
    ) -> None:
        layout, self._count = graph.layout, len(edges.relations)
        self.steps = -(-self._count // settings.batch_size)
        address = np.random.SeedSequence(
            [settings.seed, Stream.NEGATIVES, piece.epoch, piece.number]
        )

        slots = len(buffer.vectors) // layout.partition_rows
        slot_ranges = np.zeros((layout.types, slots, 2), np.int64)
        shifts = np.full((layout.types, layout.partitions), -(2**40))
        for partition in piece.residents:
            for shard in layout.shards(partition):
                rows = buffer.rows_of(shard)
                shifts[shard.type, partition] = rows.start - shard.start
                slot_ranges[shard.type, rows.start // layout.partition_rows] = (
                    rows.start,
                    shard.size,
                )
        for ends, side in zip(edges.ends, (0, layout.types - 1), strict=True):
            if not _to_rows(
                ends,
                np.array([layout.shard(side, p).start for p in range(layout.partitions + 1)]),
                shifts[side],
            ):
                raise damaged_file(graph.artifact.file("train"), "has an edge in the wrong bucket")

        side_starts = np.cumsum([0, *settings.negative_counts(graph)])
        fixed = side_starts[-1] if settings.negatives == ALL_NEGATIVES else 0
        fixed_rows, corrections = np.full(fixed, NO_ROW, np.int32), np.zeros(fixed, np.float32)
        for side, start in enumerate(side_starts[:-1] if fixed else ()):
            held = np.r_[tuple(buffer.rows_of(layout.shard(side, p)) for p in piece.residents)]
            fixed_rows[start : start + len(held)] = held
            corrections[start : start + len(held)] = np.log(layout.sizes[side] / max(len(held), 1))

        self.source = Source(
            *edges,
            slot_ranges=slot_ranges,
            degrees=buffer.degrees,
            degree_total=2 * graph.edge_count("train") // layout.types,
            degree_fraction=float(settings.degree_fraction),
            side_nodes=np.array(layout.sizes),
            address=address.generate_state(1, np.uint64)[0],
            side_starts=side_starts,
            fixed_rows=fixed_rows,
            fixed_corrections=corrections,
        )

    def span(self, step: int) -> tuple[int, int]:
        """Steps are of equal size, so that none is too small to be worth its negatives."""
        return self._count * step // self.steps, self._count * (step + 1) // self.steps


@lean_kernel
def _to_rows(nodes: np.ndarray, bounds: np.ndarray, shifts: np.ndarray) -> bool:
    """Add to each node its partition's shift. Returns whether all of them are in the buffer."""
    partitions, lowest = len(shifts), 0
    # A guess that is cheaper than a division, and never too high.
    scale = partitions / (bounds[-1] - bounds[0] + 0.5)
    for i in range(len(nodes)):
        partition = int((nodes[i] - bounds[0]) * scale)
        while nodes[i] >= bounds[partition + 1]:
            partition += 1
        row = nodes[i] + shifts[partition]
        nodes[i], lowest = row, min(lowest, row)
    return lowest >= 0
