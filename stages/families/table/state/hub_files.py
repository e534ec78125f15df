"""The hubs' rows have files of their own during a run, and their places in the shards are stale.

So a checkpoint need not write the shards that are out of the buffer again.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from stages.core.runtime.arrays import between
from stages.core.storage.npy import NpyReader
from stages.families.table.hubs import Hubs
from stages.families.table.state.shards import Learned, ShardFiles, adapt_state

HUB_NODES, _HUB_ROWS = "hub-nodes", ("hub-vectors", "hub-state")


def gather_hubs(files: ShardFiles, hubs: Hubs, accumulators: int) -> None:
    """Give the hubs their files. Those of a checkpoint may be of other hubs."""
    if _HUB_ROWS[0] in files.entries and np.array_equal(_stored_nodes(files), hubs.nodes):
        with files.reader(_HUB_ROWS[1]) as state:
            if state.shape[1] == accumulators:
                return
    scatter_hubs(files)
    files.drop(HUB_NODES)

    def rows() -> Iterator[Learned]:
        for shard in files.layout.all_shards:
            for first, (vectors, state) in files.blocks(shard):
                own = hubs.nodes[between(hubs.nodes, first, first + len(vectors))] - first
                yield vectors[own], state[own]
            files.progress.advance("gathering hubs", shard.stop, files.layout.nodes, "nodes")

    if len(hubs.nodes):
        files.write(hubs.shard, rows())
        files.write_array(HUB_NODES, hubs.nodes)


def scatter_hubs(files: ShardFiles) -> None:
    """Put the hubs' rows back in the shards, and drop their files."""
    if _HUB_ROWS[0] not in files.entries:
        return
    nodes = _stored_nodes(files)
    with files.reader(_HUB_ROWS[0]) as vectors, files.reader(_HUB_ROWS[1]) as state:
        for shard in files.layout.all_shards:
            if len(nodes[between(nodes, shard.start, shard.stop)]):
                files.rewrite(shard, partial(_put_back, nodes, vectors, state))
            files.progress.advance("storing hubs", shard.stop, files.layout.nodes, "nodes")
    for key in _HUB_ROWS:
        files.drop(key)


def _stored_nodes(files: ShardFiles) -> np.ndarray:
    with files.reader(HUB_NODES) as reader:
        return reader.read(0, reader.shape[0])


def _put_back(
    nodes: np.ndarray, vectors: NpyReader, state: NpyReader, first: int, block: Learned
) -> Learned:
    own = between(nodes, first, first + len(block[0]))
    if own.start < own.stop:
        block[0][nodes[own] - first] = vectors.read(own.start, own.stop)
        block[1][nodes[own] - first] = adapt_state(
            state.read(own.start, own.stop), block[1].shape[1]
        )
    return block
