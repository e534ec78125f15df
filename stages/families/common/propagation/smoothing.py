"""Smoothing trained vectors: each node takes on a share of its neighbours'.

With N the graph's matrix between D^-1/2 on both sides, X becomes X + strength * N (X - mean).
Each type of node has its own mean. Without the centring, what all vectors share would grow with
the degree, and turn every ranking towards popularity.

A leaf, which has only one neighbour, has learnt nothing but that neighbour's own vector. Many
leaves would lengthen it until it led every list, so a node with too many of them is trusted less.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.runtime.job import Job, Progress
from stages.core.runtime.threads import Team
from stages.core.storage.hashing import mix
from stages.families.common.propagation.matrix import Finish, Matrix, load_matrix, power
from stages.families.common.propagation.plan import plan_products
from stages.families.common.propagation.workspace import Table, cut, open_workspace

# A node's leaves may weigh so many times its other neighbours: in a log, and within a type.
_LOG_ALLOWANCE, _PLAIN_ALLOWANCE = 1, 2
# Where leaves are common, like customers who bought once, they may weigh so many usual ratios.
_USUAL_RATIOS = 3
# Two nodes have the same signs once in 2^16 times.
_SIGNS = 16


def smooth(
    graph: Graph,
    raw: Model,
    strength: float,
    team: Team,
    memory: int,
    folder: Path,
    progress: Progress,
) -> Iterator[np.ndarray]:
    """Blocks of smoothed vectors in the order of the nodes. `folder` takes any scratch file."""
    layout = graph.layout
    job = Job(memory_flag=memory, temp_dir=folder, progress=progress)
    plan = plan_products(layout.nodes, graph.edge_count("train"), raw.dim + _SIGNS + 3, 1, memory)
    with open_workspace(layout.nodes, plan, team, folder) as space:
        matrix, table = load_matrix(graph, space, job), space.new_table(raw.dim)
        types = [slice(*layout.type_range(each)) for each in range(layout.types)]
        is_plain = graph.signatures.within_types
        is_inner = _inner_nodes(matrix)
        trust = _trust(matrix, is_inner, types, _PLAIN_ALLOWANCE if is_plain else _LOG_ALLOWANCE)
        shares = _shares(matrix, is_inner, trust)
        means = np.array([_fill_centred(table, raw, matrix, shares, rows) for rows in types])

        def finish(block: slice, sums: np.ndarray) -> np.ndarray:
            sums *= strength * power(matrix.degrees[block], -0.5)
            sums += raw.read(block.start, block.stop)
            if not is_plain:
                # Anybody can make accounts that like one item, and training has heeded them too.
                rows = np.flatnonzero(trust[block] < 1)
                mean = means[layout.type_of(block.start + rows)]
                sums[rows] = mean + trust[block][rows] * (sums[rows] - mean)
            return sums

        yield from matrix.multiply(table, space.all_rows, finish)


def _inner_nodes(matrix: Matrix) -> Table:
    """1 for a node with several neighbours, whose random signs then disagree somewhere."""
    space, signs = matrix.space, matrix.space.new_table(_SIGNS)

    def draw(block: slice) -> None:
        bits = mix(np.arange(block.start, block.stop, dtype=np.uint64)).astype(np.uint16)
        signs[block] = 2.0 * np.unpackbits(bits.view(np.uint8)).reshape(-1, _SIGNS) - 1

    space.run(draw, space.all_rows)
    return _column(
        matrix,
        signs,
        lambda block, sums: np.abs(sums).min(1, keepdims=True) < 0.999 * matrix.degrees[block],
    )


def _trust(matrix: Matrix, is_inner: Table, types: list[slice], least: float) -> Table:
    """The share of each node's leaves that its other neighbours allow for, up to 1."""
    trust, space = _column(matrix, is_inner, lambda _, sums: sums), matrix.space

    def weights(block: slice) -> tuple[np.ndarray, np.ndarray]:
        """The weight of each node's leaves, and of its other neighbours."""
        return (matrix.degrees[block] - trust[block]).clip(0), trust[block]

    def settle(allowance: float, block: slice) -> None:
        leaves, others = weights(block)
        is_allowed = (leaves <= allowance * others) | (is_inner[block] == 0)
        trust[block] = np.where(is_allowed, 1, allowance * others * power(leaves, -1))

    for rows in types:
        totals = space.map(lambda block: np.sum(weights(block), axis=(1, 2), dtype=float), rows)
        leaves, others = sum(totals, np.zeros(2))
        if others:
            space.run(partial(settle, max(least, _USUAL_RATIOS * leaves / others)), rows)
        else:
            # With nothing but leaves, there is nothing to hold them against.
            for block in cut(rows, space.plan.block_rows):
                trust[block] = np.ones_like(trust[block])
    return trust


def _shares(matrix: Matrix, is_inner: Table, trust: Table) -> Table:
    """How much of its vector each node passes on: all, or for a leaf its neighbour's trust."""

    def of_neighbour(block: slice, sums: np.ndarray) -> np.ndarray:
        return np.where(is_inner[block] == 1, 1, sums * power(matrix.degrees[block], -1))

    return _column(matrix, trust, of_neighbour)


def _column(matrix: Matrix, table: Table, finish: Finish[np.ndarray]) -> Table:
    """A value for each node, from the sum of its neighbours' rows."""
    column = matrix.space.new_table(1)

    def keep(block: slice, sums: np.ndarray) -> None:
        column[block] = finish(block, sums)

    for _ in matrix.multiply(table, matrix.space.all_rows, keep):
        pass
    return column


def _fill_centred(
    table: Table, raw: Model, matrix: Matrix, shares: Table, rows: slice
) -> np.ndarray:
    """Fill `table` with D^-1/2 (X - mean). Returns the mean, which omits nodes with no edge."""

    def load(block: slice) -> tuple[np.ndarray, int]:
        table[block] = vectors = raw.read(block.start, block.stop)
        linked = vectors[matrix.degrees[block][:, 0] > 0]
        return linked.sum(axis=0, dtype=np.float64), len(linked)

    total, count = np.zeros(raw.dim), 0
    for block_total, block_count in matrix.space.map(load, rows):
        total += block_total
        count += block_count
    mean = (total / max(1, count)).astype(np.float32)

    def centre(block: slice) -> None:
        table[block] = (table[block] - mean) * (shares[block] * power(matrix.degrees[block], -0.5))

    matrix.space.run(centre, rows)
    return mean
