"""Every order trains each edge exactly once an epoch, with both ends in the buffer."""

from collections import Counter

import numpy as np
import pytest

from stages.core.graph.schedule import STRATEGIES, make_schedule
from stages.train_embeddings.table import epoch_plan, settings
from stages.train_embeddings.table.batches import Batches
from stages.train_embeddings.table.epoch_plan import EpochPlan
from stages.train_embeddings.table.pipeline import run_pipeline
from tests.support import gemb, numbered_edges, vectors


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
    plan = EpochPlan(states, starts, sizes, 100, seed)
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
    seen, make_chunk = [], Batches.chunk

    def spy(self, edges, turn):
        chunk = make_chunk(self, edges, turn)
        seen.append((self._buffer.vectors[chunk.rows], chunk))
        return chunk

    monkeypatch.setattr(Batches, "chunk", spy)
    monkeypatch.setattr(settings, "_MAX_PIECE_EDGES", 50)
    gemb("order", shared / "graph6", buffer=3, strategy=strategy, out="order")
    flags = {"dim": 4, "epochs": 2, "lr": 0, "negatives": 5, "device": "cpu"}
    gemb("train-embeddings", shared / "graph6", order="order", out="model", **flags)
    node_of = {row.tobytes(): node for node, row in enumerate(vectors("model"))}
    trained = Counter()
    for rows, chunk in seen:
        heads, tails = np.reshape([node_of[row.tobytes()] for row in rows][5:], (2, -1))
        trained.update(zip(heads, chunk.relations, tails, strict=True))
    assert trained == {tuple(edge): 2 for edge in numbered_edges(shared / "graph6", "train")}


@pytest.mark.parametrize("staleness", [0, 1, 3, 20])
def test_the_lag_is_fixed(staleness):
    applied, applied_when_read = [], []

    class Recorder:
        def start(self, batch):
            applied_when_read.append(len(applied))
            return lambda: applied.append(batch)

    run_pipeline(Recorder(), range(10), staleness)
    assert applied == list(range(10))
    assert applied_when_read == [max(0, step - staleness) for step in range(10)]
