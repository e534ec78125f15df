"""What a ranking asks: which relation's held-out edges, and which of their ends."""

from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.runtime.errors import InputError, clip, clip_all

_PASSES: dict[str, list[tuple[bool, ...]]] = {
    "both": [(False,), (True,)],
    "tails": [(False,)],
    "heads": [(True,)],
}


@dataclass(frozen=True, eq=False)
class Question:
    """`relation` is None for all of a graph's edges. `ends` has their (head type, tail type).

    It `is_symmetric` if some of its edges have no direction: both ends then ask for tails.
    """

    relation: int | None
    direction: str
    ends: np.ndarray
    is_symmetric: bool
    has_one_relation: bool

    @classmethod
    def of(cls, graph: Graph, relation: str | None = None, direction: str = "both") -> "Question":
        rows = graph.signatures.rows
        number = None if relation is None else _relation_number(graph, relation)
        ends = rows[:, 1:] if number is None else rows[rows[:, 0] == number, 1:]
        is_symmetric = graph.undirected and bool((ends[:, 0] == ends[:, 1]).any())
        return cls(
            number if graph.relation_count > 1 else None,
            "both" if is_symmetric else direction,
            ends,
            is_symmetric,
            has_one_relation=number is not None or graph.relation_count == 1,
        )

    @property
    def is_log(self) -> bool:
        """Whether the question is of one relation, which leads from one type to another."""
        return self.has_one_relation and len(self.ends) == 1 and self.ends[0, 0] != self.ends[0, 1]

    @property
    def passes(self) -> list[tuple[bool, ...]]:
        """For each pass over the edges, the values of `reverse`. The first pass has the users."""
        if self.is_symmetric:
            return [(False, True)]
        return _PASSES[self.direction]

    def select(self, edges: np.ndarray) -> np.ndarray:
        return edges[self.rows_of(edges)]

    def rows_of(self, edges: np.ndarray) -> np.ndarray | slice:
        return slice(None) if self.relation is None else edges[:, 1] == self.relation

    def edge_count(self, graph: Graph, split: str) -> int:
        if self.relation is None:
            return graph.edge_count(split)
        return sum(len(self.select(edges)) for edges in graph.blocks(split))

    def relation_name(self, graph: Graph) -> str | None:
        return None if self.relation is None else graph.relation_names[self.relation].as_py()

    def most_candidates(self, graph: Graph) -> int:
        answer_ends = [int(not reverse) for each in self.passes for reverse in each]
        return int(np.take(graph.layout.sizes, self.ends[:, answer_ends]).max())


def _relation_number(graph: Graph, name: str) -> int:
    names = graph.relation_names.to_pylist()
    if name not in names:
        raise InputError(
            f"{graph.path} has no relation {clip(name)}: give one that it has, such as "
            f"{clip_all(get_close_matches(name, names) or names)}"
        )
    return names.index(name)
