"""Cutting a piece's edges into steps, and each step into chunks.

A chunk's edges share their negatives, so they all have the same pair of types.
"""

from typing import NamedTuple

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.layout import Layout
from stages.core.graph.signatures import Signatures
from stages.core.storage.artifact import damaged_file
from stages.train_embeddings.table.epoch_plan import Piece
from stages.train_embeddings.table.settings import Settings
from stages.train_embeddings.table.streams import Stream

# What an edge costs beside its negatives, in negatives.
_EDGE_COST = 64
# Chunks whose costs differ by less than this factor count as equals.
_COST_STEP = 1.15


class Edges(NamedTuple):
    """In the order of training. `ends[0]` holds the heads, and `ends[1]` the tails.

    `chunks[step, chunk]` is its first edge, the next chunk's, its heads' type and its tails'.
    A step's last chunks may be empty.
    """

    ends: np.ndarray
    relations: np.ndarray
    weights: np.ndarray
    chunks: np.ndarray


def load_edges(graph: Graph, piece: Piece, settings: Settings) -> Edges:
    triples = graph.read_edges("train", piece.starts, piece.sizes)
    weights = graph.read_weights(piece.starts, piece.sizes)
    rng = np.random.default_rng([settings.seed, Stream.EDGE_ORDER, piece.epoch, piece.number])
    edges = shuffle_and_cut(triples, weights, graph.layout, graph.signatures, settings, rng)
    if not graph.signatures.has_pairs(edges.chunks[..., 2:].reshape(-1, 2)):
        raise damaged_file(graph.path_of("train"), "has an edge between the wrong types")
    return edges


def shuffle_and_cut(
    triples: np.ndarray,
    weights: np.ndarray,
    layout: Layout,
    signatures: Signatures,
    settings: Settings,
    rng: np.random.Generator,
) -> Edges:
    order = rng.permutation(len(triples))
    if len(signatures.pairs) == 1:
        chunks = _cut_evenly(len(triples), signatures.pairs[0], settings)
    else:
        pairs = layout.type_of(triples[:, 0]) * layout.types + layout.type_of(triples[:, 2])
        # numpy sorts 16 bits by radix.
        order = order[pairs.astype(np.uint16)[order].argsort(kind="stable")]
        places, chunks = _cut_by_types(np.bincount(pairs), layout, settings, rng)
        order = order[places]
    triples = triples.take(order, axis=0)
    return Edges(triples[:, ::2].T.copy(), triples[:, 1].copy(), weights[order], chunks)


def _cut_evenly(count: int, pair: np.ndarray, settings: Settings) -> np.ndarray:
    """Steps are of equal size, so that none is too small to be worth its negatives."""
    steps = -(-count // settings.batch_size)
    step_bounds = count * np.arange(steps + 1)[:, None] // max(steps, 1)
    sizes = np.diff(step_bounds, axis=0)
    used = np.minimum(settings.chunks, sizes)
    bounds = step_bounds[:-1] + sizes * np.minimum(np.arange(settings.chunks + 1), used) // used
    return np.stack(np.broadcast_arrays(bounds[:, :-1], bounds[:, 1:], *pair), axis=-1)


def _cut_by_types(
    pair_counts: np.ndarray, layout: Layout, settings: Settings, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """For edges that are sorted by their pair of types: their order in training, and the chunks.

    A step waits for its slowest chunk, so it takes chunks of about the same cost. The steps are
    shuffled, which spreads each pair over the piece.
    """
    parts = -(-pair_counts // settings.chunk_edges)
    pairs = np.repeat(np.arange(len(parts)), parts)
    within_pair = np.arange(len(pairs)) - (parts.cumsum() - parts)[pairs]
    sizes = (pair_counts[pairs] + within_pair) // parts[pairs]
    starts, types = sizes.cumsum() - sizes, np.column_stack(np.divmod(pairs, layout.types))

    costs = sizes * (settings.type_negatives(layout)[types].sum(axis=1) + _EDGE_COST)
    classes = np.floor(np.log(costs) / np.log(_COST_STEP))
    by_cost = np.lexsort((rng.random(len(sizes)), -classes))
    padding = -len(by_cost) % settings.chunks
    steps = np.pad(by_cost, (0, padding), "edge").reshape(-1, settings.chunks)
    step_sizes = np.pad(sizes[by_cost], (0, padding)).reshape(steps.shape)

    shuffled = rng.permutation(len(steps))
    chosen, sizes = steps[shuffled].ravel(), step_sizes[shuffled].ravel()
    stops = sizes.cumsum()
    places = np.arange(sizes.sum()) + np.repeat(starts[chosen] - (stops - sizes), sizes)
    chunks = np.column_stack([stops - sizes, stops, types[chosen]])
    return places, chunks.reshape(-1, settings.chunks, 4)
