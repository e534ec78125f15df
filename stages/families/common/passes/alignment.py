"""`--init`: rotate new vectors onto earlier ones. A rotation changes no score."""

from contextlib import closing
from pathlib import Path

import numpy as np

from stages.core.runtime.job import Summary
from stages.core.storage.spill import Scratch
from stages.families.common.earlier_vectors import EarlierVectors
from stages.families.common.passes.method import Method
from stages.families.common.passes.moments import total
from stages.families.common.propagation.workspace import Table, Workspace


def load_earlier(
    init: EarlierVectors, space: Workspace, folder: Path, memory: int
) -> tuple[Table, Summary]:
    """A table with zeros for new nodes, and counts of what matched."""
    table = space.new_table(init.dim)
    with closing(Scratch(folder)) as scratch:
        for nodes, _, (vectors,) in init.join(lambda vectors, _: [vectors], scratch, memory // 16):
            _put_rows(table, nodes, vectors, space.plan.block_rows)
    return table, init.matches()


def _put_rows(table: Table, nodes: np.ndarray, vectors: np.ndarray, block_rows: int) -> None:
    """`table[nodes] = vectors`, for sorted nodes and a table that takes only slices."""
    done = 0
    while done < len(nodes):
        first = int(nodes[done])
        stop = int(nodes.searchsorted(first + block_rows))
        block = slice(first, int(nodes[stop - 1]) + 1)
        rows = table[block]
        rows[nodes[done:stop] - first] = vectors[done:stop]
        table[block], done = rows, stop


def nearest_rotation(method: Method, earlier: Table) -> np.ndarray:
    """The orthogonal matrix that takes the new vectors nearest to the earlier ones (Procrustes)."""

    def cross(block: slice) -> np.ndarray:
        return method.vectors(block).T @ earlier[block]

    products = total(method.space.map(cross, method.space.all_rows))
    rotation, free = np.eye(len(products), dtype=np.float32), slice(-method.fixed_floats or None)
    left, _, right = np.linalg.svd(products[free, free])
    rotation[free, free] = left @ right
    return rotation
