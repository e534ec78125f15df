"""Whether a graph is a log, whose edges all cross between two sides, and which nodes those are."""

from typing import NamedTuple

from stages.core.graph.graph import Graph
from stages.core.graph.options import SPLITS
from stages.core.runtime.errors import UnsuitedError, clip
from stages.core.storage.hashing import hash_edges


class Sides(NamedTuple):
    """Each side has a range of nodes for each of its types. Genres are on the side of users."""

    users: list[slice]
    items: list[slice]

    @property
    def sizes(self) -> list[int]:
        return [sum(each.stop - each.start for each in side) for side in self]


def sides_of(graph: Graph) -> Sides | None:
    """A log's sides, or None for any other graph."""
    pairs, degrees = graph.signatures.pairs.tolist(), graph.type_degrees
    tails = {tail for _, tail in pairs}
    is_item: dict[int, bool] = {}
    # The items are the type with the most edges or, of two with as many, the tails.
    for root in sorted(range(graph.layout.types), key=lambda at: (-degrees[at], at not in tails)):
        is_item.setdefault(root, True)
        reached = [root]
        for own in reached:
            for other in (sum(pair) - own for pair in pairs if own in pair):
                if other not in is_item:
                    is_item[other] = not is_item[own]
                    reached.append(other)
    if all(is_item[head] != is_item[tail] for head, tail in pairs):
        ranges = {each: slice(*graph.layout.type_range(each)) for each in sorted(is_item)}
        users, items = ([ranges[at] for at in ranges if is_item[at] == side] for side in (0, 1))
        return Sides(users, items)
    return None


def has_direction(graph: Graph) -> bool:
    """Whether some edges hold one way only, and their ends' types do not tell which."""
    pairs = graph.signatures.pairs
    if graph.undirected or not any(graph.signatures.has_pairs(pair[None, ::-1]) for pair in pairs):
        return False
    # All splits count, since a pair may be listed one way in training and the other way held out.
    blocks = (edges for split in SPLITS for edges in graph.blocks(split))
    lead = sum(int((hash_edges(each) - hash_edges(each[:, ::-1])).sum()) for each in blocks)
    return lead % 2**64 != 0


def loses_nothing(graph: Graph) -> bool:
    """Whether the graph has neither relations nor directions, which this model cannot learn."""
    return graph.relation_count == 1 and not has_direction(graph)


def check_relations(graph: Graph) -> None:
    """A spectral model has no vectors for relations, so only the types can tell them apart."""
    if not graph.types.named and graph.relation_count > 1:
        raise UnsuitedError(
            f"--model spectral needs a graph of one relation, and {graph.path} has "
            f"{graph.relation_count}: drop --model, or give --ignore-relations"
        )
    relations: dict[frozenset[int], int] = {}
    for relation, head, tail in graph.signatures.rows.tolist():
        if (first := relations.setdefault(frozenset((head, tail)), relation)) != relation:
            names, types = graph.relation_names, graph.types.names
            raise UnsuitedError(
                f"--model spectral cannot tell {clip(names[first])} from {clip(names[relation])}, "
                f"which both join {clip(types[head])} and {clip(types[tail])} in {graph.path}: "
                "drop --model, or give --ignore-relations"
            )
    if graph.relation_count > 1 and not sides_of(graph):
        raise UnsuitedError(
            "--model spectral takes several relations only if their types fall into two sides with "
            f"no edge inside either, as users and genres against films do, and those of "
            f"{graph.path} do not: drop --model, or give --ignore-relations"
        )
