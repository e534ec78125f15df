"""Means over a node's neighbours, and personalised PageRank, by the sparse product."""

from collections.abc import Callable

import numpy as np

from stages.families.common.propagation.matrix import Matrix, power
from stages.families.common.propagation.workspace import Table

Rows = Callable[[slice], np.ndarray]
STEPS = 10


def take_means(matrix: Matrix, table: Table, use: Callable[[slice, np.ndarray], None]) -> None:
    """`use(block, means)` for each block of nodes. A node with no neighbour gets zeros."""

    def finish(block: slice, sums: np.ndarray) -> None:
        sums *= power(matrix.degrees[block], -1)
        use(block, sums)

    for _ in matrix.multiply(table, matrix.space.all_rows, finish):
        pass


def means(matrix: Matrix, table: Table) -> Table:
    result = matrix.space.new_table(table.shape[1])
    take_means(matrix, table, result.__setitem__)
    return result


def spread(matrix: Matrix, width: int, seeds: Rows, kept: float | np.ndarray) -> Table:
    """`STEPS` steps of x = kept * mean(x) + (1 - kept) * seeds. A node is among its own neighbours.

    `kept` may have a value for each column.
    """
    current, after = matrix.space.filled(width, seeds), matrix.space.new_table(width)

    def finish(block: slice, sums: np.ndarray) -> None:
        sums += current[block]
        sums /= matrix.degrees[block] + 1
        own = seeds(block)
        sums -= own
        sums *= kept
        sums += own
        after[block] = sums

    for _ in range(STEPS):
        for _ in matrix.multiply(current, matrix.space.all_rows, finish):
            pass
        current, after = after, current
    return current
