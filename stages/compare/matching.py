"""The numbers that one vocabulary's nodes and edges have in another, where they have any."""

import numpy as np
import pyarrow as pa

from stages.core.graph.adjacency import is_among
from stages.core.graph.graph import Graph, Vocabulary
from stages.core.graph.names import rows_in
from stages.core.graph.options import SPLITS
from stages.core.runtime.errors import InputError

ABSENT = -1
SAMPLE = 100_000


def check_types(now: Vocabulary, earlier: Vocabulary) -> None:
    if now.types.column != earlier.types.column and not _both_have_one_type(now, earlier):
        raise InputError(
            f"{now.path} and {earlier.path} do not both have named types, or both --bipartite, or "
            "both neither, so their nodes cannot be matched: compare runs of one kind"
        )


def _both_have_one_type(source: Vocabulary, target: Vocabulary) -> bool:
    return source.layout.types == target.layout.types == 1


def match_nodes(
    source: Vocabulary, target: Vocabulary, nodes: np.ndarray, types: np.ndarray | None = None
) -> np.ndarray:
    """The nodes of `target` with the same names, within their own types or else `types`."""
    types = source.layout.type_of(nodes) if types is None else types
    if not _both_have_one_type(source, target):
        types = rows_in(source.types.spelt(types), pa.array(target.types.names))
    matched, is_shared = np.full(len(nodes), ABSENT), types >= 0
    matched[is_shared] = target.names.find(source.names.take(nodes[is_shared]), types[is_shared])
    return matched


def match_edges(
    source: Vocabulary, target: Vocabulary, edges: np.ndarray, swapped: bool = False
) -> np.ndarray:
    """`swapped` matches each edge as if the file had its two names in the other order."""
    ends = edges[:, ::-2] if swapped else edges[:, ::2]
    # Where each type has its own names, it is the column that gives a name its type.
    types = source.layout.type_of(ends if source.types.shared_names else edges[:, ::2])
    heads, tails = match_nodes(source, target, ends.ravel(), types.ravel()).reshape(-1, 2).T
    relations = rows_in(source.relation_names, target.relation_names)[edges[:, 1]]
    return np.column_stack([heads, relations, tails])


def some_nodes(vocabulary: Vocabulary) -> np.ndarray:
    """Within a type nodes are in random order, so even steps are a fair sample."""
    return np.arange(0, vocabulary.layout.nodes, -(-vocabulary.layout.nodes // SAMPLE))


def some_edges(graph: Graph, splits: tuple[str, ...] = SPLITS) -> np.ndarray:
    """The same share of each split."""
    counts = {split: graph.edge_count(split) for split in splits if graph.edge_count(split)}
    sizes = {split: -(-count * SAMPLE // sum(counts.values())) for split, count in counts.items()}
    return np.vstack([graph.sample(each, sizes[each]) for each in sizes])


def holds(graph: Graph, edges: np.ndarray, splits: tuple[str, ...] = SPLITS) -> np.ndarray:
    """Whether any of the splits has each edge.

    It reads the edges in the order of their files. For one question that is quicker than building
    the adjacency, and it leaves no index in either GRAPH.
    """
    if graph.undirected:
        edges = np.stack([edges, edges[:, ::-1]], axis=1).reshape(-1, 3)
    stored = (block for split in splits for block in graph.blocks(split))
    is_held = is_among(edges, stored) & (edges != ABSENT).all(axis=1)
    return is_held.reshape(-1, 2).any(axis=1) if graph.undirected else is_held
