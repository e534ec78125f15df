"""The edges from new nodes to trained ones, from which their vectors are made."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stages.core.runtime.arrays import run_starts

# A weight this far from the mean has all the effect that it can, and more would overflow.
_WEIGHT_RANGE = 1e6


class Links(NamedTuple):
    """The links are sorted by the first three columns. `owners` has no gap from 0.

    `relations` are rows of the model's table, which lead from the owner to the neighbour. `times`
    order one owner's links, and equal ones are a basket.
    """

    owners: np.ndarray
    relations: np.ndarray
    neighbours: np.ndarray
    weights: np.ndarray
    owner_types: np.ndarray
    times: np.ndarray

    @classmethod
    def of(
        cls,
        mean_weight: float | None,
        nodes: np.ndarray,
        relations: np.ndarray,
        neighbours: np.ndarray,
        weights: np.ndarray,
        types: np.ndarray,
        times: np.ndarray,
    ) -> tuple[np.ndarray, "Links"]:
        """Each owner's node, and a link for each event.

        Weights are divided by the `mean_weight` of training or else by each node's own mean.
        """
        distinct, nodes = np.unique(nodes, return_inverse=True)
        means = mean_weight or (np.bincount(nodes, weights) / np.bincount(nodes))[nodes]
        weights = (weights.astype(np.float64) / means).clip(1 / _WEIGHT_RANGE, _WEIGHT_RANGE)
        order = np.lexsort((times, neighbours, relations, nodes))
        columns = nodes, relations, neighbours, weights.astype(np.float32), types, times
        return distinct, cls(*(column[order] for column in columns))

    def merged(self) -> "Links":
        """Distinct links. Repeats of an edge add up, as they do in training."""
        starts = run_starts(self.owners, self.relations, self.neighbours)
        firsts = Links(*(column[starts] for column in self))
        return firsts._replace(weights=sum_runs(self.weights, starts))

    @property
    def owner_count(self) -> int:
        return int(self.owners[-1]) + 1

    @property
    def degrees(self) -> np.ndarray:
        """The weight of each owner's links, as a column."""
        return sum_runs(self.weights, run_starts(self.owners))[:, None]

    def sums(self, rows: np.ndarray) -> np.ndarray:
        """For each owner, the weighted sum of the rows of its links."""
        return sum_runs(self.weights[:, None] * rows, run_starts(self.owners))

    def blocks(self, links: int) -> Iterator["Links"]:
        """Blocks of about that many links. An owner stays whole, however many it has."""
        starts = run_starts(self.owners)
        for start, stop in pairwise([*starts[run_starts(starts // links)], len(self.owners)]):
            block = Links(*(column[start:stop] for column in self))
            yield block._replace(owners=block.owners - block.owners[0])


def sum_runs(rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return np.add.reduceat(rows, starts, axis=0)
