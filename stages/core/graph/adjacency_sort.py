"""Sorting a split's edges, taken from both ends, by node and neighbour."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from stages.core.graph.graph import Graph, weights_key
from stages.core.runtime.job import Job
from stages.core.runtime.memory import blocks
from stages.core.storage.runs import CELL_BITS, Runs, sorting_order
from stages.core.storage.spill import Scratch

# A larger sort is no quicker, since it leaves the CPU's cache.
_LEAST_BYTES, _MOST_BYTES = 4 << 20, 32 << 20
# An edge as it is read, and its two entries before and after they are put in order.
_EDGE_BYTES = 160
_KEYS, _RELATIONS, _WEIGHTS, _TIMES = 0, 1, 2, -1


def sorted_entries(graph: Graph, split: str, folder: Path, job: Job) -> Iterator[list[np.ndarray]]:
    """Blocks of nodes, neighbours, relations, any weights and any times. `folder` is for scratch.

    Times and then weights order a pair's entries, so no sum depends on the memory of this sort.
    """
    budget = min(max(job.memory // 2, _LEAST_BYTES), _MOST_BYTES)
    edges, task = graph.edge_count(split), f"indexing {split} edges"
    ties = [_WEIGHTS] if weights_key(split) in graph.artifact.files else []
    if graph.has_times(split):
        ties = [_TIMES, *ties, _RELATIONS]
    # The node fills a key's top bits, so that the keys spread over the cells of the sort.
    shift = np.uint64(64 - graph.layout.nodes.bit_length())
    with closing(Scratch(folder)) as scratch:
        runs, done = Runs(scratch), 0
        for start, stop in blocks(0, edges, budget // _EDGE_BYTES):
            _spill(graph, split, start, stop, shift, runs)
            job.progress.advance(task, stop // 2, edges, "edges")
        for group in runs.bounded_groups(budget, (_KEYS, *ties)):
            columns = group.columns()
            order = sorting_order(columns[_KEYS], *(columns[each] for each in ties))
            keys = columns[_KEYS].take(order)
            ends = [(keys >> shift).astype(np.int32), keys.astype(np.int32)]
            yield ends + [column.take(order) for column in columns[1:]]
            done += len(keys)
            job.progress.advance(task, (2 * edges + done) // 4, edges, "edges")


def _spill(graph: Graph, split: str, start: int, stop: int, shift: np.uint64, runs: Runs) -> None:
    heads, relations, tails = graph.edges(split, start, stop).T
    ends = np.array([heads, tails], np.uint64)
    keys = (ends << shift | ends[::-1]).ravel()
    columns = [keys, np.concatenate([relations, relations + graph.reverse_offset])]
    if (weights := graph.given_weights(split, start, stop)) is not None:
        columns.append(np.tile(weights, 2))
    if graph.has_times(split):
        columns.append(np.tile(graph.times(split, start, stop), 2))
    # A run need only be in the order of its cells, which a radix sort finds far sooner.
    order = (keys >> np.uint64(64 - CELL_BITS)).astype(np.uint16).argsort(kind="stable")
    columns = [column.take(order) for column in columns]
    runs.add(runs.write(columns[_KEYS], columns))
