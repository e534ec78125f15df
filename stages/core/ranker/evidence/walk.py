"""The simple paths from a node. Where there are too many, it takes those through narrow groups."""

from typing import NamedTuple

import numpy as np

from stages.core.ranker.links import MOST_ENTRIES, Links
from stages.core.runtime.jit import inner
from stages.core.storage.draws import scramble

# The columns of `Paths.steps`. A path's cost is twice the log2 of the product of its groups' sizes.
END, PARENT, RELATION, COST = range(4)
_COSTS = np.round(2 * np.log2(np.arange(MOST_ENTRIES + 1).clip(1))).astype(np.uint8)
# Five steps cost less than this.
_LEVELS = 144
# A path type's hash leaves these bits for the relation that a rule predicts.
RELATION_BITS = 18


class Paths(NamedTuple):
    """The paths of length n lie from `starts[n]`, and are at most `budgets[n - 1]`."""

    budgets: np.ndarray
    starts: np.ndarray
    steps: np.ndarray
    types: np.ndarray
    parents: np.ndarray
    by_cost: np.ndarray

    @classmethod
    def new(cls, budgets: list[int]) -> "Paths":
        most = 1 + sum(budgets)
        starts, by_cost = np.zeros(len(budgets) + 2, np.int64), np.zeros(_LEVELS, np.int64)
        types, parents = np.zeros((2, most), np.int64)
        steps = np.zeros((most, 4), np.int32)
        return cls(np.array(budgets, np.int64), starts, steps, types, parents, by_cost)

    def edges(self, path: int) -> list[tuple[int, int, int]]:
        """A path's steps, as (node, relation, next node)."""
        if not path:
            return []
        end, parent, relation, _ = self.steps[path].tolist()
        return [*self.edges(parent), (int(self.steps[parent, END]), relation, end)]


@inner
def _affordable(by_cost: np.ndarray, budget: int) -> tuple[int, int]:
    """The cost below which all fit, and the room that they leave. It clears `by_cost`."""
    limit = len(by_cost)
    for cost in range(len(by_cost)):
        if limit == len(by_cost):
            if by_cost[cost] > budget:
                limit = cost
            else:
                budget -= by_cost[cost]
        by_cost[cost] = 0
    return limit, budget


@inner
def _choose_parents(links: Links, paths: Paths, length: int) -> int:
    """List the cheapest paths to extend, whose groups are to be looked at, and count them."""
    steps, firsts, count = paths.steps, links.first_groups, 0
    low, high = paths.starts[length], paths.starts[length + 1]
    for path in range(low, high):
        paths.by_cost[steps[path, COST]] += firsts[steps[path, END] + 1] - firsts[steps[path, END]]
    limit, room = _affordable(paths.by_cost, 2 * paths.budgets[length])
    for path in range(low, high):
        if steps[path, COST] < limit or (steps[path, COST] == limit and room > 0):
            if steps[path, COST] == limit:
                room -= firsts[steps[path, END] + 1] - firsts[steps[path, END]]
            paths.parents[count] = path
            count += 1
    return count


@inner
def _is_on(steps: np.ndarray, path: int, node: int) -> bool:
    while path >= 0 and steps[path, END] != node:
        path = steps[path, PARENT]
    return path >= 0


@inner
def walk(links: Links, anchor: int, paths: Paths) -> None:
    steps, firsts, starts = paths.steps, links.first_groups, links.starts
    steps[0, END], steps[0, PARENT], paths.starts[1] = anchor, -1, 1
    count = 1
    for length in range(len(paths.budgets)):
        parents = paths.parents[: _choose_parents(links, paths, length)]
        for path in parents:
            for group in range(firsts[steps[path, END]], firsts[steps[path, END] + 1]):
                size = starts[group + 1] - starts[group]
                paths.by_cost[steps[path, COST] + _COSTS[size]] += size
        limit, room = _affordable(paths.by_cost, paths.budgets[length])
        for path in parents:
            for group in range(firsts[steps[path, END]], firsts[steps[path, END] + 1]):
                size = starts[group + 1] - starts[group]
                cost = steps[path, COST] + _COSTS[size]
                if cost > limit or (cost == limit and not room):
                    continue
                if cost == limit:
                    size = min(size, room)
                    room -= size
                relation = links.relations[group]
                hashed = scramble(np.uint64(paths.types[path] + relation + 1))
                path_type = np.int64(hashed >> np.uint64(RELATION_BITS + 1)) << RELATION_BITS
                for node in links.neighbours[starts[group] : starts[group] + size]:
                    if not _is_on(steps, path, node):
                        step, paths.types[count] = steps[count], path_type
                        step[END], step[PARENT] = node, path
                        step[RELATION], step[COST] = relation, cost
                        count += 1
        paths.starts[length + 2] = count
