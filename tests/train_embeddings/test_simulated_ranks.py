"""Training on ranks, which are threads here. `test_ranks.py` holds real ones to the same bytes."""

import itertools
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from benchmarks.ranks.simulated import train_simulated
from stages.core.planning import rounds
from stages.core.runtime.errors import GembError
from stages.core.runtime.job import Job, Progress
from stages.families.common import hardware
from stages.families.table import adaptive_n3, run, stage
from stages.families.table.cpu.engine import CpuEngine
from stages.families.table.probe import Probe
from stages.families.table.ranks import sync
from stages.families.table.ranks.replicas import ReplicatedEngine, combined
from stages.families.table.state import shards
from stages.families.table.state.shards import ShardFiles
from tests.support import (
    ROOT,
    checksums,
    community_edges,
    gemb,
    manifest,
    numbered_edges,
    vectors,
    write_edges,
)

SMALL = {"dim": 8, "epochs": 2, "negatives": 16, "device": "cpu"}


@pytest.fixture(scope="module")
def graphs(tmp_path_factory):
    """`uneven` leaves places of the groups empty, and `typed` has resident types."""
    folder, medicine = tmp_path_factory.mktemp("graphs"), ROOT / "sample_data/medicine"
    edges = write_edges(folder / "e.tsv", community_edges())
    gemb("partition", edges, holdout=0.1, partitions=12, out=folder / "even")
    gemb("partition", edges, holdout=0.1, partitions=7, out=folder / "uneven")
    log = write_edges(folder / "log.tsv", [(h, t) for h, _, t in community_edges(relations=1)])
    gemb("partition", log, bipartite=True, holdout=0.1, partitions=8, out=folder / "log")
    typed = {"nodes": medicine / "nodes.tsv", "holdout": 0.1, "partitions": 8}
    gemb("partition", medicine / "edges.tsv", out=folder / "typed", **typed)
    assert manifest(folder / "typed")["meta"]["types"]["resident"]
    return folder


@pytest.fixture
def overlapped(monkeypatch):
    monkeypatch.setattr(rounds, "_MIN_SUBROUND_EDGES", 0)


def train(graph, workers, out="model", job=None, **flags):
    return train_simulated(graph, Path(out), workers, job, **SMALL | flags)


def ordered(graph, workers, buffer):
    """Flags for a buffer that is smaller than a share."""
    if not buffer:
        return {}
    gemb("order", graph, workers=workers, buffer=buffer, out="order")
    return {"order": Path("order")}


@pytest.mark.parametrize(
    ("name", "workers", "buffer"),
    [
        ("even", 3, None),
        ("uneven", 3, None),
        ("uneven", 2, 2),
        ("log", 2, None),
        ("typed", 2, None),
    ],
)
def test_each_edge_trains_on_its_own_rows(graphs, overlapped, monkeypatch, name, workers, buffer):
    """At a rate of 0 no vector moves, so a buffer's rows tell which nodes a step holds."""
    seen, real = [], CpuEngine.train

    def spy(self, batches):
        for batch in batches:
            source, chunks = batch.source, batch.source.chunks[batch.step]
            edges = slice(chunks[0, 0], chunks[-1, 1])
            seen.append((self._tables[0].vectors[source.ends[:, edges]], source.relations[edges]))
        return real(self, batches)

    monkeypatch.setattr(CpuEngine, "train", spy)
    train(graphs / name, workers, lr=0, smooth=0, **ordered(graphs / name, workers, buffer))
    node_of = {row.tobytes(): node for node, row in enumerate(vectors("model"))}
    trained = Counter()
    for ends, relations in seen:
        heads, tails = ([node_of[row.tobytes()] for row in rows] for rows in ends)
        trained.update(zip(heads, relations, tails, strict=True))
    assert trained == {tuple(edge): 2 for edge in numbered_edges(graphs / name, "train")}


@pytest.mark.parametrize(
    ("name", "model", "buffer"),
    [
        ("even", "complex", None),
        pytest.param("even", "rotate", 3, marks=pytest.mark.slow),
        ("log", "dot", None),
        pytest.param("typed", "distmult", None, marks=pytest.mark.slow),
    ],
)
def test_ranks_learn_as_much_as_one_process(graphs, name, model, buffer):
    flags = {"model": model, "dim": 16, "epochs": 8, "negatives": 64}
    train(graphs / name, 1, "one", **flags)
    summary = train(graphs / name, 2, validate=True, **flags, **ordered(graphs / name, 2, buffer))
    one, two = (gemb("evaluate", m, graph=graphs / name, split="valid") for m in ("one", "model"))
    assert summary["valid_mrr"] == pytest.approx(two["mrr"]) and two["mrr"] > 0.85 * one["mrr"]


def test_the_bytes_sent_are_the_plans(graphs):
    plan = gemb("order", graphs / "log", workers=4, dim=8, out="order")
    summary = train(graphs / "log", 4, order=Path("order"))
    # Of 14 trades, the first is not made: its partitions begin where they are needed.
    assert (summary["workers"], summary["bytes_sent"]) == (4, 13 * plan["bytes_sent"] // 7)


def test_all_ranks_have_the_same_copies_after_each_sync(graphs, monkeypatch):
    copies, real = {}, ReplicatedEngine.train

    def spy(self, batches):
        loss = real(self, batches)
        tables = b"".join(each.tobytes() for table in self._tables() for each in table)
        copies.setdefault(self._group.rank, []).append(tables)
        return loss

    monkeypatch.setattr(ReplicatedEngine, "train", spy)
    train(graphs / "typed", 3, epochs=1)
    assert copies[0] == copies[1] == copies[2] and len(set(copies[0])) == len(copies[0])


@pytest.mark.parametrize(("name", "buffer"), [("uneven", 2), ("typed", None)])
def test_a_full_disk_on_one_rank_names_it_and_resumes_to_the_same_bytes(
    graphs, overlapped, name, buffer
):
    flags = {"epochs": 3, "batch_size": 2000, **ordered(graphs / name, 2, buffer)}
    whole = train(graphs / name, 2, "whole", **flags)
    writes, real = itertools.count(1), ShardFiles.write

    def write(self, shard, blocks):
        real(self, shard, blocks)
        if next(writes) % 47 == 0:
            raise OSError(28, "No space left on device")

    with mock.patch.object(ShardFiles, "write", write):
        for _ in range(2):
            with pytest.raises(GembError, match=r"^rank \d: No space left"):
                train(graphs / name, 2, job=Job(1, checkpoint_seconds=0), **flags)
    assert not Path("model/manifest.json").exists() and Path("model/checkpoint.json").exists()
    assert train(graphs / name, 2, **flags)["loss"] == whole["loss"]
    assert checksums("model") == checksums("whole")
    assert len(list(Path("model").iterdir())) == len(list(Path("whole").iterdir()))


def test_a_run_goes_on_with_another_number_of_ranks(graphs):
    graph, losses = graphs / "even", []
    for epochs, workers in enumerate([2, 3, 1, 6], 1):
        summary = train(graph, workers, epochs=epochs)
        losses.append(summary["loss"])
    assert [each["loss"] for each in manifest("model")["meta"]["record"]["history"]] == losses
    assert losses[-1] < losses[0] and train(graph, 2, epochs=4)["reused"]

    job = Job(1)
    job.stop.request()
    with pytest.raises(GembError, match="stopped after a checkpoint"):
        train(graph, 2, "broken", job)
    assert train(graph, 3, "broken")["workers"] == 3
    edges = manifest(graph)["summary"]["edges"]["train"]
    assert manifest("broken")["meta"]["record"]["edges_done"] == 2 * edges


def test_init_and_freeze(graphs):
    train(graphs / "typed", 1, "old", epochs=1)
    summary = train(graphs / "typed", 2, init=Path("old"), freeze=True, epochs=1)
    assert summary["init"]["new_nodes"] == 0 and (vectors("model") == vectors("old")).all()
    assert checksums("model")["relation-vectors"] == checksums("old")["relation-vectors"]
    cold, warm = (train(graphs / "typed", 2, init=init, epochs=1) for init in (None, Path("old")))
    assert warm["loss"] < cold["loss"]


def test_max_time_marks_the_nodes_that_any_rank_has_reached(graphs, monkeypatch):
    """Time runs out after one sync interval, in which each rank has trained rows of its own."""
    reached, real = [], CpuEngine.train

    def spy(self, batches):
        source = batches[0].source
        reached.append(len(np.unique(source.ends[:, : source.chunks[batches[-1].step, -1, 1]])))
        return real(self, batches)

    monkeypatch.setattr(CpuEngine, "train", spy)
    summary = train(graphs / "even", 3, max_time=1e-6, batch_size=4, negatives=1)
    assert (summary["ended_by"], summary["epochs"], len(reached)) == ("max_time", 0, 3)
    assert manifest("model")["meta"]["untrained_nodes"] == 200 - sum(reached)


@pytest.mark.parametrize(("name", "buffer"), [("uneven", 2), ("typed", None)])
def test_ranks_probe_the_scores_as_one_process_does(graphs, overlapped, monkeypatch, name, buffer):
    """At a rate of 0 all have the same vectors, once the first epoch has written every shard."""
    noise, real, scales = shards._noise, Probe.best_scale, []

    def spy(*arguments):
        scales.append(real(*arguments))
        return scales[-1]

    monkeypatch.setattr(shards, "_noise", lambda rng, shape, _: noise(rng, shape, 0.5))
    monkeypatch.setattr(Probe, "best_scale", spy)
    monkeypatch.setattr(adaptive_n3, "_MOMENTS", np.array([0.4]))
    train(graphs / name, 1, "one", lr=0, epochs=3, model="rotate")
    train(graphs / name, 2, lr=0, epochs=3, model="rotate", **ordered(graphs / name, 2, buffer))
    assert scales[1] == scales[2] == pytest.approx(scales[0], rel=1e-4)


@pytest.mark.parametrize("resident", [True, False])
def test_the_gpus_engine_gives_the_cpus_model(graphs, overlapped, monkeypatch, resident):
    from stages.families.table.torch.device import Device
    from stages.families.table.torch.engine import TorchEngine

    noise = shards._noise
    monkeypatch.setattr(shards, "_noise", lambda rng, shape, _: noise(rng, shape, 0.3))
    flags = {"epochs": 1, "lr": 0.05, "precision": "fp32", "batch_size": 2000}
    train(graphs / "typed", 2, "cpu", **flags)
    monkeypatch.setattr(run, "make_engine", lambda *parts: TorchEngine(*parts, Device(), resident))
    train(graphs / "typed", 2, job=Job(1, checkpoint_seconds=0.1), **flags)
    np.testing.assert_allclose(vectors("model"), vectors("cpu"), atol=2e-3)


def test_each_local_rank_takes_a_gpu_of_its_own():
    torch = mock.Mock(**{"cuda.device_count.return_value": 4})
    with mock.patch.dict("sys.modules", torch=torch):
        for local_rank in (1, 3, 6):
            assert hardware.choose_device("cuda", Progress(), local_rank) == "cuda"
    assert [call.args for call in torch.cuda.set_device.call_args_list] == [(1,), (3,), (2,)]


def test_many_ranks_with_few_nodes_each_warn(graphs, monkeypatch):
    monkeypatch.setattr(stage, "_MANY_RANKS", 3)
    assert "3 ranks holds only" in train(graphs / "even", 3, epochs=0)["warnings"][-1]


@pytest.mark.parametrize("width", [5, 1])
def test_combined_copies_take_the_step_of_one_large_batch(width):
    rng = np.random.default_rng(0)
    before, gradients = (
        (rng.normal(size=(9, 5)), rng.random((9, width))),
        rng.normal(1, 1, (4, 9, 5)),
    )

    def adagrad(gradient):
        state = before[1] + (gradient**2).reshape(9, width, -1).mean(axis=2)
        return before[0] - 0.3 * gradient / np.sqrt(state), state

    got = combined(before, *map(np.array, zip(*map(adagrad, gradients), strict=True)))
    for own, expected in zip(got, adagrad(gradients.sum(axis=0)), strict=True):
        np.testing.assert_allclose(own, expected, rtol=1e-6)


def test_a_slow_rank_is_named(graphs, monkeypatch):
    real = ReplicatedEngine.train

    def slowed(self, batches):
        time.sleep(0.2 * (self._group.rank == 1))
        return real(self, batches)

    monkeypatch.setattr(ReplicatedEngine, "train", slowed)
    monkeypatch.setattr(sync, "_SLOW_SECONDS", 0)
    assert "rank 1 is slow" in train(graphs / "even", 3, epochs=1)["warnings"][-1]
