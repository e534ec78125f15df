"""Sorting a split's edges, taken from both ends, by node and neighbour."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from stages.core.graph.graph import Graph, weights_key
from stages.core.runtime.job import Job
from stages.core.runtime.memory import blocks
from stages.core.storage.runs import CELL_BITS, Runs
from stages.core.storage.spill import Scratch

# A larger sort is no quicker, since it leaves the CPU's cache.
_LEAST_BYTES, _MOST_BYTES = 4 << 20, 32 << 20
# An edge as it is read, and its two entries before and after they are put in order.
_EDGE_BYTES = 128
_KEYS, _WEIGHTS = 0, 2


def sorted_entries(graph: Graph, split: str, folder: Path, job: Job) -> Iterator[list[np.ndarray]]:
    """Blocks of nodes, neighbours, relations and any weights. `folder` takes a scratch file.

    Weights order the entries of one pair of nodes, so no sum depends on the memory of this sort.
    """
    budget = min(max(job.memory // 2, _LEAST_BYTES), _MOST_BYTES)
    edges, task = graph.edge_count(split), f"indexing {split} edges"
    is_weighted = weights_key(split) in graph.artifact.files
    # The node fills a key's top bits, so that the keys spread over the cells of the sort.
    shift = np.uint64(64 - graph.layout.nodes.bit_length())
    with closing(Scratch(folder)) as scratch:
        runs, done = Runs(scratch), 0
        for start, stop in blocks(0, edges, budget // _EDGE_BYTES):
            _spill(graph, split, start, stop, shift, runs)
            job.progress.advance(task, stop // 2, edges, "edges")
        for group in runs.bounded_groups(budget, (_KEYS, _WEIGHTS) if is_weighted else (_KEYS,)):
            columns = group.columns()
            order = columns[_KEYS].argsort()
            keys = columns[_KEYS].take(order)
            if is_weighted:
                _break_ties(order, keys, columns[_WEIGHTS])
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
    # A run need only be in the order of its cells, which a radix sort finds far sooner.
    order = (keys >> np.uint64(64 - CELL_BITS)).astype(np.uint16).argsort(kind="stable")
    columns = [column.take(order) for column in columns]
    runs.add(runs.write(columns[_KEYS], columns))


def _break_ties(order: np.ndarray, sorted_keys: np.ndarray, weights: np.ndarray) -> None:
    repeats = sorted_keys[1:] == sorted_keys[:-1]
    tied = np.flatnonzero(np.append(repeats, False) | np.append(False, repeats))
    order[tied] = order[tied][np.lexsort([weights[order[tied]], sorted_keys[tied]])]
