"""The sampler's peak memory, as numpy reports it: mapped pages are the system's to drop."""

import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stages.core.graph.graph import Graph
from stages.core.runtime.job import Job
from stages.core.sampling import neighbours
from stages.core.sampling.budget import MemoryShares
from stages.core.storage.spill import Scratch
from tests.sample_quantize.test_sampling import neighbourhoods
from tests.support import checksums, gemb, write_edges

M = 1 << 20


def star(leaves, relations, width):
    """Node 0 has an edge of every relation to every other node."""
    tails, kinds = np.divmod(np.arange(leaves * relations), relations)
    pd.DataFrame({"head": 0, "relation": kinds, "tail": tails + 1}).to_parquet("e.parquet")
    np.save("x.npy", np.random.default_rng(0).random((leaves + 1, width), np.float32))
    gemb("partition", "e.parquet", features="x.npy", partitions=2, out="graph")


def peak_of(**flags):
    tracemalloc.start()
    try:
        assert gemb("sample-quantize", "graph", epochs=1, **flags)["warnings"] == []
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("shape", "flags"),
    [
        ((10_000, 250, 1), {}),
        # Every batch holds the hub's whole neighbourhood, which is 40M of features.
        ((40_000, 1, 256), {"fanout": "all", "dtype": "fp32", "batch_size": 20_000}),
    ],
)
def test_a_hub_stays_within_the_budget_and_gives_the_same_batches(shape, flags):
    star(*shape)
    gemb("sample-quantize", "graph", epochs=1, memory="2G", out="roomy", **flags)
    assert peak_of(memory="24M", threads=4, out="tight", **flags) < 24 * M
    assert checksums("tight") == checksums("roomy")


def test_a_batch_that_cannot_fit_is_a_warning_and_a_mapped_shuffle_changes_nothing(attributed):
    flags = {"epochs": 2, "batch_size": 100}
    gemb("sample-quantize", attributed / "links", out="roomy", **flags)
    result = gemb("sample-quantize", attributed / "links", memory="8K", out="tight", **flags)
    assert "more than the sampler's --memory" in result["warnings"][0]
    assert checksums("tight") == checksums("roomy")


def test_nodes_get_their_true_neighbours_over_several_blocks(monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK_ROWS", 8)
    pairs = (200 * np.random.default_rng(0).random((300, 2)) ** 3).astype(int)
    nodes = gemb("partition", write_edges("e.tsv", pairs), partitions=3, out="graph")["nodes"]
    truth = neighbourhoods("graph")
    assert nodes > 8 * 12 and max(map(len, truth.values())) > 8
    with closing(Scratch(Path())) as scratch:
        links = neighbours.NeighbourLists.of(Graph.open(Path("graph")), scratch, Job())
        lists = np.split(links.neighbours, links.starts[1:-1])
        assert [each.tolist() for each in lists] == [sorted(truth[node]) for node in range(nodes)]
        assert links.linked.tolist() == sorted(n for n in truth if truth[n])


def test_threads_never_hold_more_than_all_the_memory():
    shares, held, totals, lock = MemoryShares(10), [], [], threading.Lock()

    def work(need):
        with shares.holding(need):
            with lock:
                held.append(need)
                totals.append(list(held))
            time.sleep(0.005)
            with lock:
                held.remove(need)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, [3, 3, 3, 3, 25, 6, 4, 1] * 3))
    assert all(sum(each) <= 10 or each == [25] for each in totals) and max(map(len, totals)) > 1
