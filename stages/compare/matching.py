"""The numbers that one vocabulary's nodes and edges have in another, where they have any."""

import numpy as np

from stages.core.graph.graph import Graph, Vocabulary
from stages.core.graph.names import rows_in
from stages.core.runtime.errors import InputError

ABSENT = -1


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
    """By name, within the nodes' own types or else the given `types` of `source`."""
    types = source.layout.type_of(nodes) if types is None else types
    names, matched = source.names.take(nodes), np.full(len(nodes), ABSENT)
    type_names = source.types.names if _both_have_one_type(source, target) else target.types.names
    for target_type, type_name in enumerate(type_names):
        if type_name in source.types.names:
            own = np.flatnonzero(types == source.types.names.index(type_name))
            matched[own] = target.names.find(names.take(own), target_type)
    return matched


def match_edges(
    source: Vocabulary, target: Vocabulary, edges: np.ndarray, swapped: bool = False
) -> np.ndarray:
    """With `swapped`, as if the file had each edge's two names in the other order."""
    ends = edges[:, ::-2] if swapped else edges[:, ::2]
    # Where each type has its own names, it is the column that gives a name its type.
    types = source.layout.type_of(ends if source.types.shared_names else edges[:, ::2])
    heads, tails = match_nodes(source, target, ends.ravel(), types.ravel()).reshape(-1, 2).T
    relations = rows_in(source.relation_names, target.relation_names)[edges[:, 1]]
    return np.column_stack([heads, relations, tails])


def holds(graph: Graph, edges: np.ndarray) -> np.ndarray:
    """Whether any split has each edge."""
    return graph.holds(edges) & (edges != ABSENT).all(axis=1)
