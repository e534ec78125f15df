"""Sorting a split's edges, taken from both ends, by node and neighbour."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from stages.core.graph.graph import Graph, weights_key
from stages.core.runtime.job import Job
from stages.core.runtime.memory import blocks
from stages.core.runtime.threads import open_team
from stages.core.storage.runs import CELLS, Group, Run, Runs, cell_order, sorting_order
from stages.core.storage.spill import Scratch

# A larger sort is no quicker, since it leaves the CPU's cache, unless a cell would not fit.
_LEAST_BYTES, _ENOUGH_BYTES = 4 << 20, 32 << 20
# An edge as it is read, and its two entries before and after they are put in order.
_EDGE_BYTES = 160
# What the sort reckons with for an edge, with room for cells of three times the mean size.
_CELL_EDGE_BYTES = 700
_KEYS, _RELATIONS, _WEIGHTS, _TIMES = 0, 1, 2, -1


def sorted_entries(graph: Graph, split: str, folder: Path, job: Job) -> Iterator[list[np.ndarray]]:
    """Blocks of nodes, neighbours, relations, any weights and any times. `folder` is for scratch.

    Times and then weights order a pair's entries, so no sum depends on the memory of this sort.
    """
    edges, task = graph.edge_count(split), f"indexing {split} edges"
    budget = max(_ENOUGH_BYTES, edges * _CELL_EDGE_BYTES // CELLS)
    budget = min(max(job.memory // 2, _LEAST_BYTES), budget)
    threads = max(1, min(job.threads, job.memory // 2 // budget))
    ties = [_WEIGHTS] if weights_key(split) in graph.artifact.files else []
    if graph.has_times(split):
        ties = [_TIMES, *ties, _RELATIONS]
    # The node fills a key's top bits, so that the keys spread over half of the cells or more.
    shift = np.uint64(64 - graph.layout.nodes.bit_length())

    def in_order(group: Group) -> list[np.ndarray]:
        columns = group.columns()
        order = sorting_order(columns[_KEYS], *(columns[each] for each in ties))
        keys = columns[_KEYS].take(order)
        ends = [(keys >> shift).astype(np.int32), keys.astype(np.int32)]
        return ends + [column.take(order) for column in columns[1:]]

    with closing(Scratch(folder)) as scratch, open_team(threads) as team:
        runs, done = Runs(scratch, read_once=True), 0
        spans = blocks(0, edges, budget // _EDGE_BYTES)
        for run in team.map(partial(_spill, graph, split, shift, runs), spans):
            runs.add(run)
            done += run.columns[_KEYS].rows
            job.progress.advance(task, done // 4, edges, "edges")
        for columns in team.map(in_order, runs.bounded_groups(budget, (_KEYS, *ties), team.map)):
            yield columns
            done += len(columns[0])
            job.progress.advance(task, done // 4, edges, "edges")


def _spill(graph: Graph, split: str, shift: np.uint64, runs: Runs, span: tuple[int, int]) -> Run:
    heads, relations, tails = graph.edges(split, *span).T
    ends = np.array([heads, tails], np.uint64)
    keys = (ends << shift | ends[::-1]).ravel()
    columns = [keys, np.concatenate([relations, relations + graph.reverse_offset])]
    if (weights := graph.given_weights(split, *span)) is not None:
        columns.append(np.tile(weights, 2))
    if graph.has_times(split):
        columns.append(np.tile(graph.times(split, *span), 2))
    order = cell_order(keys)
    columns = [column.take(order) for column in columns]
    return runs.write(columns[_KEYS], columns)
