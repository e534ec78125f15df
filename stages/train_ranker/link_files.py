"""Writing a GRAPH's training edges as the links that a ranker walks."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from stages.core.graph.adjacency import BLOCK_ROWS, Adjacency, Entries
from stages.core.graph.graph import Graph
from stages.core.graph.recency import Recency
from stages.core.ranker.links import FILES, MOST_ENTRIES
from stages.core.runtime.arrays import pack, run_starts, unpack
from stages.core.runtime.job import Job
from stages.core.runtime.memory import blocks
from stages.core.storage.artifact import FileEntry
from stages.core.storage.npy import GrowingNpy
from stages.core.storage.store import Output

_TYPES = np.int64, np.int32, np.int64, np.int32, np.float32
# An edge's two entries with their ages, and at worst a group for each.
EDGE_BYTES = 40


class _Rows(NamedTuple):
    """A key is `pack(node, relation)`."""

    keys: np.ndarray
    neighbours: np.ndarray
    times: np.ndarray

    @classmethod
    def of(cls, entries: Entries) -> "_Rows":
        times = np.zeros(len(entries.nodes), np.int64) if entries.times is None else entries.times
        rows = cls(pack(entries.nodes, entries.relations), entries.neighbours, times)
        return rows if entries.weights is None else rows.take(entries.weights > 0)

    def take(self, rows: np.ndarray | slice) -> "_Rows":
        return _Rows(*(column[rows] for column in self))

    def in_groups(self) -> "_Rows":
        order = np.lexsort((-self.times, self.keys))
        firsts = run_starts(self.keys[order])
        places = np.arange(len(order)) - firsts.repeat(np.diff(firsts, append=len(order)))
        return self.take(order[places < MOST_ENTRIES])


def _whole_nodes(graph: Graph, job: Job) -> Iterator[tuple[int, _Rows]]:
    """The groups of the nodes up to some number, and then of further ones."""
    adjacency, nodes = Adjacency.of(graph, "train", job), graph.layout.nodes
    for low, high in blocks(0, nodes, BLOCK_ROWS):
        rest = _Rows.of(Entries(*np.zeros((3, 0), np.int32)))
        for entries in adjacency.entries(np.arange(low, high)):
            both = zip(rest, _Rows.of(entries), strict=True)
            rows, last = _Rows(*map(np.concatenate, both)).in_groups(), int(entries.nodes[-1])
            cut = rows.keys.searchsorted(last << 32)
            yield last, rows.take(slice(cut))
            rest = rows.take(slice(cut, None))
        yield high, rest
        job.progress.advance("grouping edges", high, nodes, "nodes")


def write_links(graph: Graph, output: Output, job: Job) -> dict[str, FileEntry]:
    recency, keys = Recency.of(graph), [f"link-{name}" for name in FILES]
    with ExitStack() as stack:
        first_groups, relations, starts, neighbours, ages = (
            stack.enter_context(GrowingNpy(output.work / f"{key}.npy", np.zeros(0, kind)))
            for key, kind in zip(keys, _TYPES, strict=True)
        )
        next_node = groups = entries = 0
        for stop, rows in _whole_nodes(graph, job):
            firsts = run_starts(rows.keys)
            nodes, own_relations = unpack(rows.keys[firsts])
            first_groups.append(groups + nodes.searchsorted(np.arange(next_node, stop)))
            relations.append(own_relations.astype(np.int32))
            starts.append(entries + firsts)
            neighbours.append(rows.neighbours)
            if recency:
                ages.append(recency.ages(rows.times).astype(np.float32))
            next_node, groups, entries = stop, groups + len(firsts), entries + len(rows.keys)
        first_groups.append(np.full(2, groups))
        starts.append(np.full(1, entries))
    return {key: output.stage(f"{key}.npy") for key in keys}
