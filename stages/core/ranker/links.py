"""The training edges as a ranker walks them: each node's, in a group for each relation."""

from typing import NamedTuple

import numpy as np

from stages.core.graph.graph import Vocabulary
from stages.core.runtime.arrays import pack, ranges, sorted_distinct
from stages.core.runtime.jit import inner, lean_kernel

# A group keeps so many entries at most: the latest or, with no times, a random choice.
MOST_ENTRIES = 1 << 14
FILES = ("first-groups", "relations", "starts", "neighbours", "ages")


class Links(NamedTuple):
    """Node n has the groups `first_groups[n]:first_groups[n + 1]`, sorted by their `relations`.

    Those are rows of the relation table. Group g has the entries `starts[g]:starts[g + 1]`, the
    latest first. An entry's age is the share of the edges that are later, if they have times.
    One more node, with no edge, stands for any that the graph lacks.
    """

    first_groups: np.ndarray
    relations: np.ndarray
    starts: np.ndarray
    neighbours: np.ndarray
    ages: np.ndarray
    reverse_offset: int

    @classmethod
    def of(cls, model: Vocabulary) -> "Links":
        paths = (model.checked(f"link-{name}") for name in FILES)
        arrays = [np.asarray(np.load(path, mmap_mode="r")) for path in paths]
        return cls._make([*arrays, model.reverse_offset])

    def spans(self, nodes: np.ndarray, relations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first entry and the size of each node's group of a relation."""
        spans = np.empty((2, len(nodes)), np.int64)
        _find_spans(self, nodes.astype(np.int64), relations.astype(np.int64), spans)
        return spans[0], spans[1]

    def answers(self, anchors: np.ndarray, relations: np.ndarray) -> np.ndarray:
        """The sorted pairs of some queries and their known answers."""
        firsts, sizes = self.spans(anchors, relations)
        owners = np.repeat(np.arange(len(anchors)), sizes)
        return sorted_distinct(pack(owners, self.neighbours[ranges(firsts, sizes)]))

    def degrees(self, nodes: np.ndarray) -> np.ndarray:
        return self.starts[self.first_groups[nodes + 1]] - self.starts[self.first_groups[nodes]]

    def edge(self, entry: int) -> tuple[int, int, int]:
        """An entry's node, relation and neighbour."""
        group = self.starts.searchsorted(entry, "right") - 1
        node = self.first_groups.searchsorted(group, "right") - 1
        return int(node), int(self.relations[group]), int(self.neighbours[entry])


@inner
def reverse_of(links: Links, relation: int) -> int:
    offset = links.reverse_offset
    return relation - offset if relation >= offset else relation + offset


@inner
def span_of(links: Links, node: int, relation: int) -> tuple[int, int]:
    """A group's first entry, and the one past its last. They are equal if there is no group."""
    low, high = links.first_groups[node], links.first_groups[node + 1]
    while low < high:
        middle = (low + high) >> 1
        if links.relations[middle] == relation:
            return links.starts[middle], links.starts[middle + 1]
        if links.relations[middle] < relation:
            low = middle + 1
        else:
            high = middle
    return 0, 0


@lean_kernel
def _find_spans(links: Links, nodes: np.ndarray, relations: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(nodes)):
        low, high = span_of(links, nodes[i], relations[i])
        out[0, i], out[1, i] = low, high - low
