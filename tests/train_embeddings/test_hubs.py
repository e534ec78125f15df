"""Hubs, which have rows of their own while the partitions come and go."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from benchmarks.ranks.simulated import train_simulated
from stages.core.graph.graph import Graph
from stages.core.planning.hubs import choose_hubs
from stages.families.table import epoch_plan, hubs
from stages.families.table.cpu.engine import CpuEngine
from stages.families.table.negatives import draw_step
from tests.support import checksums, gemb, manifest, numbered_edges, stopped, vectors, write_edges

NODES = 400
SMALL = {"dim": 8, "epochs": 2, "negatives": 16, "device": "cpu"}


@pytest.fixture(scope="module")
def skewed(tmp_path_factory):
    """A graph of 8 partitions with power-law degrees, and an order that holds 2 of them."""
    folder, rng = tmp_path_factory.mktemp("skewed"), np.random.default_rng(0)
    ends = np.c_[np.arange(4000) % NODES, (NODES * rng.random(4000) ** 4).astype(int)]
    ends[NODES:, 0] = NODES * rng.random(4000 - NODES) ** 2
    edges = write_edges(folder / "e.tsv", [(f"n{h}", f"r{(h + t) % 2}", f"n{t}") for h, t in ends])
    gemb("partition", edges, holdout=0.05, partitions=8, out=folder / "graph")
    gemb("order", folder / "graph", buffer=2, out=folder / "order")
    return folder


def train(skewed, out="model", **flags):
    return gemb(
        "train-embeddings", skewed / "graph", order=skewed / "order", out=out, **SMALL | flags
    )


def watch(monkeypatch, look):
    """Call `look` with the engine's node rows and each batch."""
    train = CpuEngine.train

    def spy(self, batches):
        for batch in batches:
            look(self._tables[0].vectors, batch)
        return train(self, batches)

    monkeypatch.setattr(CpuEngine, "train", spy)


def test_the_hubs_are_the_nodes_with_most_edges(skewed):
    degrees = np.bincount(np.array(numbered_edges(skewed / "graph", "train"))[:, ::2].ravel())
    for most in (1, 20, 50):
        chosen = choose_hubs(Graph.open(skewed / "graph"), most)
        assert most / 2 < len(chosen) <= most
        assert degrees[chosen].min() > np.delete(degrees, chosen).max()


@pytest.mark.parametrize(("share", "workers"), [(0.01, 1), (0.3, 1), (1, 1), (0.2, 4)])
def test_each_edge_trains_once_with_any_set_of_hubs(skewed, monkeypatch, share, workers):
    """At a rate of 0 no vector moves, so the buffer's rows tell which nodes a chunk holds."""
    seen, order = [], np.random.default_rng(0).permutation(NODES)

    def look(table, batch):
        chunks = batch.source.chunks[batch.step]
        own = slice(chunks[0, 0], chunks[-1, 1])
        seen.append((table[batch.source.ends[:, own]], batch.source.relations[own]))

    def any_nodes(*_):
        return np.sort(order[: int(share * NODES)]).astype(np.int32)

    watch(monkeypatch, look)
    monkeypatch.setattr(epoch_plan, "_MAX_SLICES", 200)
    for module in ("stages.core.planning.budget", hubs.__name__):
        monkeypatch.setattr(f"{module}.choose_hubs", any_nodes)
    if workers > 1:
        summary = train_simulated(skewed / "graph", Path("model"), workers, **SMALL, lr=0)
    else:
        summary = train(skewed, lr=0)
    assert summary["hubs"] == share * NODES
    node_of, trained = {row.tobytes(): node for node, row in enumerate(vectors("model"))}, Counter()
    for ends, relations in seen:
        heads, tails = ([node_of[row.tobytes()] for row in rows] for rows in ends)
        trained.update(zip(heads, relations, tails, strict=True))
    assert trained == Counter(2 * list(map(tuple, numbered_edges(skewed / "graph", "train"))))


def test_hubs_have_their_share_of_the_uniform_negatives(skewed, monkeypatch):
    drawn = []

    def look(_, batch):
        source, chunks = batch.source, batch.source.chunks[batch.step]
        rows, others = np.zeros((len(chunks), 16 + 2000), np.int32), np.zeros((len(chunks), 1000))
        draw_step(
            source,
            batch.step,
            rows,
            np.zeros((len(chunks), 16), "f4"),
            others.astype("i4"),
            others.astype("f4"),
        )
        assert (source.degrees[rows[0, :16]] >= 0).all()
        drawn.extend(rows[0, :16] >= source.hub_ranges[0, 0])

    watch(monkeypatch, look)
    count = train(skewed, degree_fraction=0, epochs=4)["hubs"]
    assert count > 30 and np.mean(drawn) == pytest.approx(count / NODES, 0.2)


def test_the_model_has_the_hubs_latest_rows(skewed, monkeypatch):
    tables = []
    watch(monkeypatch, lambda table, _: tables.append(table))
    count = train(skewed)["hubs"]
    chosen = choose_hubs(Graph.open(skewed / "graph"), count)
    assert np.array_equal(vectors("model")[chosen], tables[-1][-count:])
    assert not any("hub" in key for key in manifest("model")["files"])


def test_threads_stops_and_validation_change_no_byte(skewed):
    train(skewed, "unbroken", threads=1)
    for _ in range(3):
        stopped("train-embeddings", skewed / "graph", order=skewed / "order", out="model", **SMALL)
    assert list(Path("model").glob("hub-vectors*"))
    train(skewed, threads=3)
    train(skewed, "watched", validate=True)
    assert checksums("model") == checksums("watched") == checksums("unbroken")
    assert train(skewed, "best", patience=1)["hubs"]
    assert not any("hub" in key for key in manifest("best")["files"])


def test_ranks_validate_with_the_hubs_latest_rows(skewed):
    for out, validate in (("plain", False), ("watched", True)):
        summary = train_simulated(skewed / "graph", Path(out), 4, **SMALL, validate=validate)
    assert summary["hubs"] and checksums("plain") == checksums("watched")
    assert summary["valid_mrr"] == gemb("evaluate", "watched", split="valid")["mrr"]


def test_a_checkpoint_s_hubs_reach_a_run_with_no_buffer(skewed):
    flags = SMALL | {"out": "model"}
    gemb("partition", skewed / "e.tsv", holdout=0.05, dim=8, memory="4K", out="cut")
    stopped("train-embeddings", "cut", memory="4K", **flags)
    rows, nodes = (np.load(*Path("model").glob(f"hub-{key}*")) for key in ("vectors", "nodes"))
    gemb("partition", skewed / "e.tsv", holdout=0.05, out="whole")
    with pytest.MonkeyPatch.context() as patch:
        first = []
        watch(patch, lambda table, _: first.append(table.copy()))
        assert gemb("train-embeddings", "whole", **flags)["hubs"] == 0
    assert np.array_equal(first[0][nodes], rows)


@pytest.mark.parametrize(("tail", "count"), [(lambda n: (n + 1) % 300, 0), (lambda _: 300, 1)])
def test_a_ring_has_no_hub_and_a_star_one(tail, count):
    edges = write_edges("e.tsv", [(f"n{n}", f"n{tail(n)}") for n in range(300)])
    gemb("partition", edges, partitions=8, out="graph")
    gemb("order", "graph", buffer=2, out="order")
    summary = train(Path(), epochs=6)
    losses = [each["loss"] for each in manifest("model")["meta"]["record"]["history"]]
    assert summary["hubs"] == count and losses[-1] < losses[0]
