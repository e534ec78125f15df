"""Every order trains each edge exactly once an epoch, with both ends in the buffer."""

from collections import Counter

import numpy as np
import pytest

from stages.core.planning.schedule import make_schedule
from stages.families.common import hardware
from stages.families.table import defaults, epoch_plan
from stages.families.table.cpu.engine import CpuEngine
from stages.families.table.epoch_plan import EpochPlan
from stages.families.table.pipeline import run_pipeline
from stages.families.table.step_shape import chunk_count, default_batch_size
from stages.order.options import STRATEGIES
from tests.support import checksums, community_edges, gemb, numbered_edges, vectors, write_edges


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("seed", range(12))
def test_the_plan_covers_each_edge_once(strategy, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(epoch_plan, "_MAX_SLICES", [150_000, 200][seed % 2])
    partitions = int(rng.integers(1, 11))
    sizes = (rng.pareto(1, (partitions, partitions)) * 5).astype(int).clip(max=2000)
    starts = (sizes.cumsum() - sizes.ravel()).reshape(sizes.shape)
    bucket_of = np.repeat(np.arange(sizes.size), sizes.ravel())
    states = make_schedule(strategy, partitions, int(rng.integers(2, 6)))
    plan = EpochPlan(states, starts, sizes, 100, seed, False)
    for epoch in range(3):
        trained = np.zeros(sizes.sum(), int)
        for piece in plan.pieces(epoch):
            assert piece.sizes.sum() <= 100 + piece.sizes.size
            for start, size in zip(piece.starts.ravel(), piece.sizes.ravel(), strict=True):
                trained[start : start + size] += 1
                assert np.isin(
                    divmod(bucket_of[start : start + size], partitions), piece.residents
                ).all()
        assert (trained == 1).all()
        assert set(plan.states_of(epoch)[-1]) == set(plan.states_of(epoch + 1)[0])


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_trainer_finds_each_edge_s_own_rows(strategy, shared, monkeypatch):
    """At a rate of 0 no vector moves, so the buffer's rows tell which nodes a chunk holds."""
    seen, train = [], CpuEngine.train

    def spy(self, batches):
        for batch in batches:
            source, chunks = batch.source, batch.source.chunks[batch.step]
            edges = slice(chunks[0, 0], chunks[-1, 1])
            seen.append((self._tables[0].vectors[source.ends[:, edges]], source.relations[edges]))
        return train(self, batches)

    monkeypatch.setattr(CpuEngine, "train", spy)
    monkeypatch.setattr(defaults, "_MAX_PIECE_EDGES", 50)
    gemb("order", shared / "graph6", buffer=3, strategy=strategy, out="order")
    flags = {"dim": 4, "epochs": 2, "lr": 0, "negatives": 5, "device": "cpu"}
    gemb("train-embeddings", shared / "graph6", order="order", out="model", **flags)
    node_of = {row.tobytes(): node for node, row in enumerate(vectors("model"))}
    trained = Counter()
    for ends, relations in seen:
        heads, tails = ([node_of[row.tobytes()] for row in rows] for rows in ends)
        trained.update(zip(heads, relations, tails, strict=True))
    assert trained == {tuple(edge): 2 for edge in numbered_edges(shared / "graph6", "train")}


@pytest.mark.parametrize("staleness", [0, 1, 3, 20])
def test_the_lag_is_fixed(staleness):
    applied, applied_when_read = [], []

    def start(batch):
        applied_when_read.append(len(applied))
        return lambda: applied.append(batch)

    run_pipeline(start, range(10), staleness)
    assert applied == list(range(10))
    assert applied_when_read == [max(0, step - staleness) for step in range(10)]


@pytest.mark.parametrize(
    ("shape", "flags"),
    [
        ({}, {"relation_weight": 0.5, "precision": "bf16"}),
        ({"bipartite": True}, {"model": "dot", "precision": "fp32"}),
        ({"partitions": 4}, {"model": "transe", "staleness": 2, "memory": "44K"}),
    ],
)
def test_threads_change_no_byte(shape, flags):
    gemb("partition", write_edges("e.tsv", community_edges(1000, 9000)), out="graph", **shape)
    flags = {"dim": 10, "epochs": 2, "negatives": 20, "batch_size": 2000, "device": "cpu", **flags}
    losses = set()
    for threads in (1, 2, 3, 8):
        summary = gemb("train-embeddings", "graph", out=f"m{threads}", threads=threads, **flags)
        losses.add(summary["loss"])
        assert summary["settings"]["chunks"] == 8
        assert checksums(f"m{threads}") == checksums("m1")
    assert len(losses) == 1


@pytest.mark.parametrize(
    ("edges", "batch_size", "chunks"),
    [(100_000, 256, 2), (500_000, 1000, 4), (4e6, 2000, 8), (16e6, 8000, 32), (1e9, 16_384, 32)],
)
def test_a_large_graph_has_work_for_32_cores(edges, batch_size, chunks):
    assert default_batch_size(int(edges), 128, "cpu") == batch_size
    assert chunk_count(batch_size, 128, "cpu") == chunks


@pytest.mark.parametrize(
    ("features", "products", "expected"),
    [
        ({"avx512bf16", "sse4a"}, 100 * 128, "bf16"),
        ({"avx512bf16", "sse4a"}, 16 * 16, "fp32"),
        ({"avx512bf16", "amx-bf16"}, 100 * 128, "fp32"),
        ({"avx2", "sse4a"}, 100 * 128, "fp32"),
    ],
)
def test_auto_precision_follows_the_cpu_and_the_shape(features, products, expected, monkeypatch):
    monkeypatch.setattr("stages.core.runtime.matrices.products.FEATURES", features)
    assert hardware.choose_precision("auto", "cpu", products) == expected
