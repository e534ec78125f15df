"""Which type each end of a new edge has, and which node it is, if the vocabulary has it."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.graph.graph import Vocabulary
from stages.core.graph.layout import MAX_TYPES
from stages.core.graph.names import UNKNOWN, rows_in
from stages.core.graph.node_types import ANY_TYPE
from stages.core.graph.resolver import AmbiguousError, Resolver
from stages.core.runtime.arrays import equal_rows
from stages.core.runtime.errors import clip, clip_all
from stages.families.common.new_nodes.edges import NewEdges


class Ends(NamedTuple):
    """All heads, and then all tails. A node that the vocabulary lacks is `UNKNOWN`."""

    names: pa.Array
    types: np.ndarray
    nodes: np.ndarray

    def forgotten(self) -> "Ends":
        return self._replace(nodes=np.full_like(self.nodes, UNKNOWN))

    def numbered(self, first: int) -> tuple[np.ndarray, np.ndarray]:
        """`nodes` with the unknown ones numbered from `first`, and a row for each of those."""
        unknown = np.flatnonzero(self.nodes == UNKNOWN)
        keys = _name_numbers(self.names.take(unknown)) * MAX_TYPES + self.types[unknown]
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        numbers = self.nodes.copy()
        numbers[unknown] = first + places
        return numbers, unknown[firsts]


def relation_numbers(vocabulary: Vocabulary, edges: NewEdges) -> np.ndarray:
    given, names = edges.relations, vocabulary.relation_names
    numbers = rows_in(given.fill_null(names[0]) if len(names) == 1 else given, names)
    if (numbers < 0).any():
        edge, known = int(numbers.argmin()), clip_all(names[:7].to_pylist())
        if given[edge].is_valid:
            cause = f"{vocabulary.path} has no relation {clip(given[edge])}: give one of {known}"
        else:
            cause = f"the edge names no relation: give a column for that, or --relation: {known}"
        raise edges.error(edge, cause)
    return numbers


def locate(vocabulary: Vocabulary, edges: NewEdges) -> Ends:
    """A name that is no id may be a node's readable one, unless it is a number, like 1917."""
    if not vocabulary.names.has_readable:
        return _typed_ends(vocabulary, edges, edges.ends)
    names, types = edges.ends, edges.types.ravel()
    if not vocabulary.types.shared_names:
        types = _completed(vocabulary, edges, types)
    # Where names are shared, the relation tells which types an end can have.
    relations, signatures = relation_numbers(vocabulary, edges), vocabulary.signatures.rows
    cases = np.column_stack([np.tile(relations, 2), np.repeat([1, 2], len(edges)), types])
    nodes, resolver = np.full(len(names), UNKNOWN), Resolver(vocabulary)
    for rows in equal_rows(np.unique(cases, axis=0, return_inverse=True)[1].ravel()):
        relation, end, own = cases[rows[0]]
        ends = slice(1, 3) if vocabulary.undirected else end
        allowed = np.unique(signatures[signatures[:, 0] == relation][:, ends]).tolist()
        try:
            meant = allowed if own == ANY_TYPE else [own]
            nodes[rows] = resolver.resolve(names.take(rows), meant, numbers_are_ids=True)
        except AmbiguousError as error:
            raise edges.error(rows[error.row] % len(edges), str(error)) from error
    ids = vocabulary.names.take(nodes[nodes >= 0])
    return _typed_ends(vocabulary, edges, pc.replace_with_mask(names, pa.array(nodes >= 0), ids))


def _typed_ends(vocabulary: Vocabulary, edges: NewEdges, names: pa.Array) -> Ends:
    """A type comes from a flag, from a name that no other type has, or from the relation."""
    types = edges.types.ravel()
    if not vocabulary.types.named:
        return Ends(names, types, vocabulary.names.find(names, types))
    if not vocabulary.types.shared_names:
        types = _completed(vocabulary, edges, types)
        return Ends(names, types, vocabulary.names.find(names, types))
    nodes = vocabulary.names.find(names)
    own = np.where(nodes == UNKNOWN, types, vocabulary.layout.type_of(nodes))
    _check_one_type(vocabulary, edges, np.where(types == ANY_TYPE, own, types), own)
    types = _completed(vocabulary, edges, own)
    _check_one_type(vocabulary, edges, types, types[rows_in(names, names)])
    return Ends(names, types, nodes)


def locate_rows(vocabulary: Vocabulary, names: pa.Array, types: np.ndarray, ends: Ends) -> Ends:
    """The nodes of a table's rows. A row keeps `ANY_TYPE` if neither its name nor `ends` tell."""
    if not vocabulary.types.shared_names:
        return Ends(names, types, vocabulary.names.find(names, types))
    nodes = vocabulary.names.find(names)
    in_edges = np.append(ends.types, ANY_TYPE)[rows_in(names, ends.names)]
    types = np.where(in_edges == ANY_TYPE, types, in_edges)
    return Ends(names, np.where(nodes == UNKNOWN, types, vocabulary.layout.type_of(nodes)), nodes)


def _name_numbers(names: pa.Array) -> np.ndarray:
    """A number for each distinct name, in the order of their first rows."""
    return names.dictionary_encode().indices.to_numpy().astype(np.int64)


def _completed(vocabulary: Vocabulary, edges: NewEdges, types: np.ndarray) -> np.ndarray:
    """Each edge must fit just one of the pairs of types that its relation joined in training."""
    rows = np.column_stack([relation_numbers(vocabulary, edges), *types.reshape(2, -1)])
    cases, firsts, places = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    signatures = vocabulary.signatures.rows
    for case, edge in zip(cases, firsts.tolist(), strict=True):
        is_given = case[1:] != ANY_TYPE
        joined = pairs = signatures[signatures[:, 0] == case[0], 1:]
        if vocabulary.undirected and is_given.any():
            pairs = np.unique(np.vstack([pairs, pairs[:, ::-1]]), axis=0)
        pairs = pairs[(pairs == case[1:])[:, is_given].all(axis=1)]
        if len(pairs) != 1:
            raise edges.error(edge, _misfit(vocabulary, case, joined, pairs))
        case[1:] = pairs[0]
    return cases[places.ravel(), 1:].T.ravel()


def _misfit(
    vocabulary: Vocabulary, case: np.ndarray, joined: np.ndarray, fitting: np.ndarray
) -> str:
    relation, names = vocabulary.relation_names[case[0]], (*vocabulary.types.names, "?")

    def spelt(pair: np.ndarray) -> str:
        return f"{names[pair[0]]}:{relation}:{names[pair[1]]}"

    if len(fitting):
        return (
            f"the edge may be any of {clip_all(map(spelt, fitting))}: give each pair of types a "
            f"file of its own, like {clip(spelt(fitting[0]) + '=FILE', 200)}"
        )
    return (
        f"the edge is {clip(spelt(case[1:]))}, and {vocabulary.path} has only "
        f"{clip_all(map(spelt, joined))}: check the order of the columns, or drop the edge"
    )


def _check_one_type(
    vocabulary: Vocabulary, edges: NewEdges, types: np.ndarray, others: np.ndarray
) -> None:
    if (differs := types != others).any():
        end, names = int(differs.argmax()), vocabulary.types.names
        raise edges.error(
            end % len(edges),
            f"{clip(edges.ends[end])} is of type {clip(names[types[end]])} here, and elsewhere of "
            f"type {clip(names[others[end]])}: check the order of the columns, or rename one",
        )
