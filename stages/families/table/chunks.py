"""Cutting a piece's edges into steps, and each step into chunks.

A chunk's edges share their negatives, so they all have the same pair of classes. A node's class is
its type. Under `Settings.splits_groups`, those of a rank's second group add the count of types.
"""

from typing import NamedTuple

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.layout import Layout, Shard
from stages.core.graph.signatures import Signatures
from stages.core.runtime.arrays import pack, ranges, starts_of
from stages.core.storage.artifact import damaged_file
from stages.core.storage.hashing import mix
from stages.families.table.epoch_plan import Piece
from stages.families.table.hubs import Hubs, keep_kinds
from stages.families.table.settings import Settings
from stages.families.table.streams import Stream

# What an edge costs beside its negatives, in negatives.
_EDGE_COST = 64
# Chunks whose costs differ by less than this factor count as equals.
_COST_STEP = 1.15
# With a pair of classes and a place, so many bits of a hash fit 63.
HASH_BITS = 20


class Edges(NamedTuple):
    """Edges in the order of training. `ends[0]` holds the heads, and `ends[1]` the tails.

    `chunks[step, chunk]` is its first edge, the next chunk's, its heads' class and its tails'.
    A step's last chunks may be empty. Unless `shuffle_key` is 0, they have yet to be shuffled.
    """

    ends: np.ndarray
    relations: np.ndarray
    weights: np.ndarray
    chunks: np.ndarray
    shuffle_key: int = 0


def load_edges(graph: Graph, piece: Piece, settings: Settings, hubs: Hubs) -> Edges:
    """They are not yet shuffled, since a GPU does that itself."""
    triples = graph.read_edges("train", piece.starts, piece.sizes)
    weights = graph.read_weights(piece.starts, piece.sizes)
    if len(hubs.nodes):
        count = keep_kinds(hubs, piece.sizes, piece.kinds, triples, weights)
        triples, weights = triples[:count], weights[:count]
    rng = np.random.default_rng([settings.seed, Stream.EDGE_ORDER, piece.epoch, piece.number])
    layout, second_group = graph.layout, piece.second_group if settings.splits_groups else None
    edges = cut(triples, weights, layout, graph.signatures, settings, rng, second_group)
    if not graph.signatures.has_pairs(edges.chunks[..., 2:].reshape(-1, 2) % layout.types):
        raise damaged_file(graph.path_of("train"), "has an edge between the wrong types")
    return edges


def cut(
    triples: np.ndarray,
    weights: np.ndarray,
    layout: Layout,
    signatures: Signatures,
    settings: Settings,
    rng: np.random.Generator,
    second_group: np.ndarray | None = None,
) -> Edges:
    if len(signatures.pairs) == 1 and second_group is None:
        chunks = _cut_evenly(len(triples), signatures.pairs[0], settings)
    else:
        shards = layout.all_shards
        classes = np.array([class_of(shard, layout, second_group) for shard in shards])
        stops = np.array([shard.stop for shard in shards], np.int32)
        heads, tails = (classes[stops.searchsorted(triples[:, end], "right")] for end in (0, 2))
        pairs = heads * 2 * layout.types + tails
        # numpy sorts 16 bits or fewer by radix.
        keys = pairs.astype(np.min_scalar_type(pairs.max(initial=0)))
        places, chunks = _cut_by_classes(np.bincount(pairs), layout, settings, rng)
        order = keys.argsort(kind="stable")[places]
        triples, weights = triples.take(order, axis=0), weights[order]
    key = int(rng.integers(1, 2**62))
    return Edges(triples[:, ::2].T.copy(), triples[:, 1].copy(), weights, chunks, key)


def pairs_of(chunks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each chunk's pair of classes as a number from 0, and its count of edges."""
    starts, stops, heads, tails = chunks.reshape(-1, 4).T
    return np.unique(pack(heads, tails), return_inverse=True)[1], stops - starts


def shuffled(edges: Edges) -> Edges:
    """Shuffle the edges of each pair of classes among their places.

    They are sorted by a hash of the place, so every device finds the same order.
    """
    if not edges.shuffle_key:
        return edges
    count, (pairs, sizes) = len(edges.weights), pairs_of(edges.chunks)
    places, place_bits = np.arange(count, dtype=np.uint64), count.bit_length()
    keys = mix(places + np.uint64(edges.shuffle_key)).view(np.int64) & (2**HASH_BITS - 1)
    if pairs.any():
        keys |= np.repeat(pairs << HASH_BITS, sizes)
    # To sort keys that hold their places is several times quicker than `argsort`.
    keys <<= place_bits
    keys |= places.view(np.int64)
    keys.sort()
    order = keys & (2**place_bits - 1)
    if pairs.any():
        by_pair = pairs.argsort(kind="stable")
        order[ranges(starts_of(sizes)[by_pair], sizes[by_pair])] = order.copy()
    ends, relations, weights = (each.take(order, axis=-1) for each in edges[:3])
    return Edges(ends, relations, weights, edges.chunks)


def class_of(shard: Shard, layout: Layout, second_group: np.ndarray | None) -> int:
    if second_group is None or shard.type in layout.resident:
        return shard.type
    return shard.type + layout.types * int(second_group[shard.partition])


def _cut_evenly(count: int, pair: np.ndarray, settings: Settings) -> np.ndarray:
    """Steps are of equal size, so that none is too small to be worth its negatives."""
    steps = -(-count // settings.batch_size)
    step_bounds = count * np.arange(steps + 1)[:, None] // max(steps, 1)
    sizes = np.diff(step_bounds, axis=0)
    used = np.minimum(settings.chunks, sizes)
    bounds = step_bounds[:-1] + sizes * np.minimum(np.arange(settings.chunks + 1), used) // used
    return np.stack(np.broadcast_arrays(bounds[:, :-1], bounds[:, 1:], *pair), axis=-1)


def _cut_by_classes(
    pair_counts: np.ndarray, layout: Layout, settings: Settings, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The order in training, and the chunks, of edges that are sorted by their pair of classes.

    A step waits for its slowest chunk, so it takes chunks of about the same cost. The steps are
    shuffled, which spreads each pair over the piece.
    """
    parts = -(-pair_counts // settings.chunk_edges)
    pairs = np.repeat(np.arange(len(parts)), parts)
    within_pair = ranges(np.zeros_like(parts), parts)
    sizes = (pair_counts[pairs] + within_pair) // parts[pairs]
    starts, classes = sizes.cumsum() - sizes, np.column_stack(np.divmod(pairs, 2 * layout.types))

    costs = sizes * (
        settings.type_negatives(layout)[classes % layout.types].sum(axis=1) + _EDGE_COST
    )
    levels = np.floor(np.log(costs) / np.log(_COST_STEP))
    by_cost = np.lexsort((rng.random(len(sizes)), -levels))
    padding = -len(by_cost) % settings.chunks
    steps = np.pad(by_cost, (0, padding), "edge").reshape(-1, settings.chunks)
    step_sizes = np.pad(sizes[by_cost], (0, padding)).reshape(steps.shape)

    shuffled = rng.permutation(len(steps))
    chosen, sizes = steps[shuffled].ravel(), step_sizes[shuffled].ravel()
    stops = sizes.cumsum()
    places = ranges(starts[chosen], sizes)
    chunks = np.column_stack([stops - sizes, stops, classes[chosen]])
    return places, chunks.reshape(-1, settings.chunks, 4)
