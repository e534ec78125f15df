"""Cutting a piece into batches: edges as rows of the buffer, and where their negatives lie."""

from typing import NamedTuple

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.layout import Layout, Shard
from stages.core.runtime.arrays import starts_of
from stages.core.runtime.jit import lean_kernel
from stages.core.storage.artifact import damaged_file
from stages.families.table.chunks import Edges, class_of
from stages.families.table.epoch_plan import Piece
from stages.families.table.hubs import NOT_A_HUB, Hubs, place_of
from stages.families.table.negatives import Source
from stages.families.table.settings import Settings
from stages.families.table.state.buffer import Buffer
from stages.families.table.streams import Stream

# Added to a node that is not in the buffer, it gives a row below 0.
_NOT_HELD = -(2**40)


class Batch(NamedTuple):
    """One step of a piece, with its rate and its N3 weight."""

    source: Source
    step: int
    lr: float
    n3: float


class Batches:
    """The batches of one piece, while its partitions are in the buffer."""

    def __init__(
        self, piece: Piece, edges: Edges, buffer: Buffer, graph: Graph, settings: Settings
    ) -> None:
        layout = graph.layout
        held = [shard for partition in piece.residents for shard in layout.shards(partition)]
        first_rows = {each: buffer.rows_of(each).start for each in held + layout.resident_shards}
        second_group = piece.second_group if settings.splits_groups else None
        address = [settings.seed, Stream.NEGATIVES, piece.epoch, piece.number]
        self.source = make_source(
            edges, graph, first_rows, buffer.degrees, settings, address, second_group, buffer.hubs
        )
        self.steps = len(edges.chunks)

    def edges_in(self, step: int) -> int:
        chunks = self.source.chunks[step]
        return int(chunks[-1, 1] - chunks[0, 0])


def make_source(
    edges: Edges,
    graph: Graph,
    first_rows: dict[Shard, int],
    degrees: np.ndarray,
    settings: Settings,
    address: list[int],
    second_group: np.ndarray | None = None,
    hubs: Hubs | None = None,
) -> Source:
    """`first_rows` tells where each shard lies in the buffer. The edges' ends become its rows."""
    layout, groups = graph.layout, 1 if second_group is None else 2
    classes = groups * layout.types
    hubs = hubs or Hubs.from_nodes(np.zeros(0, np.int32), graph)
    first_hub, hub_starts = len(degrees) - len(hubs.nodes), hubs.nodes.searchsorted(layout.starts)
    slots = (first_hub - layout.resident_rows) // layout.partition_rows
    slot_ranges = np.zeros((classes, slots + 1, 2), np.int64)
    shifts = np.full((classes, layout.partitions), _NOT_HELD)
    whole: list[list[np.ndarray]] = [[] for _ in range(classes)]
    for shard, row in first_rows.items():
        own, is_resident = class_of(shard, layout, second_group), shard.type in layout.resident
        shifts[own, slice(None) if is_resident else shard.partition] = row - shard.start
        if shard.size:
            slot_ranges[own, min(row // layout.partition_rows, slots)] = row, shard.size
        if settings.takes_all(layout.sizes[shard.type]):
            whole[own].append(np.arange(row, row + shard.size, dtype=np.int32))

    chunks = edges.chunks.reshape(-1, 4)
    sizes = np.repeat(chunks[:, 1] - chunks[:, 0], 2)
    ends_by_class = np.bincount(chunks[:, 2:].ravel(), sizes, classes).astype(np.int64)
    pool, pool_starts = np.empty(edges.ends.size, np.int32), starts_of(ends_by_class)
    bounds = np.tile(_bounds(layout), (groups, 1))
    cursors = np.array([pool_starts[:-1], pool_starts[1:]])
    if not _to_rows(edges.ends, chunks, bounds, shifts, hubs, first_hub, pool, cursors):
        raise damaged_file(graph.artifact.file("train"), "has an edge in the wrong bucket")

    capacities = settings.negative_counts(graph)
    return Source(
        *edges,
        pool=pool,
        pool_starts=pool_starts,
        pool_hubs=cursors[0],
        hub_ranges=np.tile(np.c_[first_hub + hub_starts[:-1], np.diff(hub_starts)], (groups, 1)),
        slot_ranges=slot_ranges,
        slot_rows=layout.partition_rows,
        degrees=degrees,
        type_degrees=np.tile(graph.type_degrees, groups),
        type_sizes=np.tile(layout.sizes, groups),
        negatives=settings.negatives,
        degree_fraction=float(settings.degree_fraction),
        address=np.random.SeedSequence(address).generate_state(1, np.uint64)[0],
        set_starts=np.array([0, capacities[0], sum(capacities)]),
        whole_rows=np.concatenate([np.zeros(0, np.int32), *(x for each in whole for x in each)]),
        whole_starts=starts_of([sum(map(len, each)) for each in whole]),
    )


def _bounds(layout: Layout) -> np.ndarray:
    """For each type, the first node of each partition, and then the end of the type."""
    steps = np.outer(layout.sizes, np.arange(layout.partitions + 1))
    return layout.starts[:-1, None] - (-steps // layout.partitions)


@lean_kernel
def _to_rows(
    ends: np.ndarray,
    chunks: np.ndarray,
    bounds: np.ndarray,
    shifts: np.ndarray,
    hubs: Hubs,
    first_hub: int,
    pool: np.ndarray,
    cursors: np.ndarray,
) -> bool:
    """Add to each node its partition's shift, and list it in `pool` at its type's cursor.

    Hubs are listed backwards from a second cursor. Returns whether all are in the buffer.
    """
    lowest = 0
    for end in range(2):
        for chunk in range(len(chunks)):
            node_type = chunks[chunk, 2 + end]
            nodes, starts, cursor = ends[end], bounds[node_type], cursors[0, node_type]
            # A guess that is cheaper than a division, and never too high.
            scale = shifts.shape[1] / (starts[-1] - starts[0] + 0.5)
            for i in range(chunks[chunk, 0], chunks[chunk, 1]):
                place = place_of(hubs, np.int64(nodes[i]))
                if place == NOT_A_HUB:
                    partition = int((nodes[i] - starts[0]) * scale)
                    while nodes[i] >= starts[partition + 1]:
                        partition += 1
                    row, listed_at = nodes[i] + shifts[node_type, partition], cursor
                    cursor += 1
                else:
                    cursors[1, node_type] -= 1
                    row, listed_at = first_hub + place, cursors[1, node_type]
                nodes[i], pool[listed_at], lowest = row, row, min(lowest, row)
            cursors[0, node_type] = cursor
    return lowest >= 0
