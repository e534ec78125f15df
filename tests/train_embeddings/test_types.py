"""Table models on typed graphs: the plan of an epoch, accuracy, checkpoints and `--init`."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from stages.core.graph.layout import Layout
from stages.families.table import defaults, run
from stages.families.table.cpu.engine import CpuEngine
from stages.families.table.negatives import NO_ROW, draw_step
from stages.families.table.torch.device import Device
from stages.families.table.torch.engine import TorchEngine
from stages.families.table.trainer import Trainer
from tests.support import (
    checksums,
    file_of,
    gemb,
    manifest,
    named_vectors,
    numbered_edges,
    refusal,
    vectors,
    write_edges,
)
from tests.train_embeddings.typed import typed_edges, typed_graph

QUICK = {"dim": 8, "epochs": 2, "negatives": 16, "device": "cpu", "precision": "fp32"}


def nodes_of(folder):
    return pd.read_parquet(file_of(folder, "nodes"))


@pytest.mark.parametrize("seed", range(20))
def test_shards_cover_each_node_once_and_buckets_hold_their_ends(seed):
    rng = np.random.default_rng(seed)
    sizes = tuple((10 ** rng.uniform(0, 3, rng.integers(1, 9))).astype(int).tolist())
    layout = Layout.with_small_types(sizes, int(rng.integers(1, 9)))
    covered = np.concatenate([np.arange(shard.start, shard.stop) for shard in layout.all_shards])
    assert covered.tolist() == list(range(sum(sizes)))
    edges = rng.integers(sum(sizes), size=(200, 3), dtype=np.int32)
    for (head, _, tail), bucket in zip(edges, layout.buckets_of(edges), strict=True):
        for node, partition in zip((head, tail), divmod(bucket, layout.partitions), strict=True):
            held = layout.shards(partition) + layout.resident_shards
            assert any(shard.start <= node < shard.stop for shard in held)


@pytest.mark.parametrize("seed", range(6))
def test_each_edge_trains_once_an_epoch_against_its_own_types(seed, monkeypatch):
    """At a rate of 0 no vector moves, so the buffer's rows tell which nodes a chunk holds."""
    rng, seen, train = np.random.default_rng(seed), [], CpuEngine.train
    batch_size, partitions = int(rng.integers(20, 300)), [1, 5, 8][seed % 3]

    def spy(self, batches):
        table = self._tables[0].vectors
        for source, step, *_ in batches:
            chunks, (second, first_end) = source.chunks[step], source.set_starts[1:]
            rows = np.empty((len(chunks), first_end + 2 * batch_size), np.int32)
            floats = [np.zeros((len(chunks), size), np.float32) for size in (first_end, batch_size)]
            draw_step(source, step, rows, floats[0], floats[1].astype(np.int32), floats[1])
            for (start, stop, *_), own in zip(chunks, rows, strict=True):
                sets = [table[each[each != NO_ROW]] for each in np.split(own[:first_end], [second])]
                seen.append((table[source.ends[:, start:stop]], source.relations[start:stop], sets))
        return train(self, batches)

    monkeypatch.setattr(CpuEngine, "train", spy)
    monkeypatch.setattr(defaults, "_MAX_PIECE_EDGES", 700)
    graph = typed_graph(edges=typed_edges(seed), partitions=partitions, seed=seed)
    assert bool(manifest(graph)["meta"]["types"]["resident"]) == (partitions > 1)
    gemb("order", graph, buffer=3, out="order")
    flags = {**QUICK, "lr": 0, "batch_size": batch_size, "negatives": ["all", 16][seed % 2]}
    gemb("train-embeddings", graph, order="order", out="model", **flags)

    node_of = {row.tobytes(): node for node, row in enumerate(vectors("model"))}
    types, trained = nodes_of(graph)["type"].to_numpy(), Counter()
    for ends, relations, sets in seen:
        ends, sets = ([[node_of[x.tobytes()] for x in rows] for rows in it] for it in (ends, sets))
        trained.update(zip(ends[0], relations, ends[1], strict=True))
        for own, negatives in zip(ends, sets, strict=True):
            assert len(set(types[own + negatives])) <= 1
            assert bool(own) == bool(negatives)
    assert trained == {tuple(edge): 2 for edge in numbered_edges(graph, "train")}


@pytest.mark.parametrize("model", ["complex", "rotate"])
def test_it_learns_through_a_buffer(model):
    graph = typed_graph(holdout=0.05, partitions=6)
    gemb("order", graph, buffer=3, out="order")
    flags = {"model": model, "dim": 16, "epochs": 12, "negatives": 32}
    summary = gemb("train-embeddings", graph, order="order", out="model", **flags)
    assert manifest("model")["format_version"] == 2
    assert summary["swaps"]
    assert bool(manifest("model")["meta"]["record"]["n3_moves"]) == (model == "rotate")
    assert gemb("evaluate", "model", graph=graph)["hits_at_10"] > 0.75


def test_each_type_starts_around_a_centre_of_its_own():
    gemb("train-embeddings", typed_graph(partitions=4), dim=64, epochs=0, out="model")
    by_type = pd.DataFrame(vectors("model")).groupby(nodes_of("model")["type"])
    assert by_type.std().max(axis=None) < 0.01
    assert by_type.mean().std().mean() == pytest.approx(0.15, abs=0.03)


def test_threads_and_a_restart_change_no_byte(monkeypatch):
    graph = typed_graph(partitions=5)
    gemb("order", graph, buffer=2, out="order")
    flags = {**QUICK, "order": "order", "batch_size": 128}
    gemb("train-embeddings", graph, out="whole", threads=1, **flags)

    checkpoint = Trainer._checkpoint

    def die_later(self):
        checkpoint(self)
        if self.record.edges_done > 1500:
            raise MemoryError

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_checkpoint", die_later)
        refusal("train-embeddings", graph, out="cut", checkpoint_every="0.0001s", code=1, **flags)
    gemb("train-embeddings", graph, out="cut", threads=3, **flags)
    assert checksums("cut") == checksums("whole")


@pytest.mark.parametrize("resident", [True, False])
def test_the_torch_engine_gives_the_cpu_engine_s_model(resident, monkeypatch):
    graph = typed_graph(partitions=5)
    gemb("order", graph, buffer=3, out="order")
    gemb("train-embeddings", graph, out="start", **QUICK)
    flags = {**QUICK, "order": "order", "init": "start", "batch_size": 128}
    gemb("train-embeddings", graph, out="cpu", **flags)
    monkeypatch.setattr(run, "make_engine", lambda *parts: TorchEngine(*parts, Device(), resident))
    gemb("train-embeddings", graph, out="torch", **flags)
    assert np.abs(vectors("cpu") - vectors("start")).max() > 0.05
    np.testing.assert_allclose(vectors("torch"), vectors("cpu"), atol=1e-3)


def test_typed_and_untyped_models_start_each_other():
    typed = typed_graph("typed", partitions=3)
    gemb("partition", "typed.tsv", out="plain")
    for first, second in (("plain", typed), (typed, "plain")):
        gemb("train-embeddings", first, out="old", force=True, **QUICK)
        summary = gemb("train-embeddings", second, init="old", epochs=0, out="new", force=True)
        old, new = named_vectors("old"), named_vectors("new")
        assert summary["init"]["matched_nodes"] == len(old.keys() & new.keys()) > 390
        assert all(np.array_equal(old[name], new[name]) for name in old.keys() & new.keys())


def numbered_log():
    """Users, films and genres all count from 1."""
    rng = np.random.default_rng(0)
    write_edges("rates.tsv", rng.integers(1, [61, 31], (900, 2)))
    write_edges("has.tsv", [(film, 1 + film % 4) for film in range(1, 31)])
    return "--edges=film:has:genre=has.tsv", "--edges=user:rates:film=rates.tsv"


def by_type(model, column):
    nodes = nodes_of(model)
    return dict(zip(zip(nodes[column], nodes["node"], strict=True), vectors(model), strict=True))


def test_a_bipartite_model_s_sides_find_their_types():
    gemb("partition", *numbered_log(), out="typed")
    gemb("partition", "rates.tsv", bipartite=True, out="log")
    gemb("train-embeddings", "log", out="old", **QUICK)
    found = gemb("train-embeddings", "typed", init="old", epochs=0, out="new")["init"]
    assert found["types"] == {"head": "user", "tail": "film"}
    assert (found["matched_nodes"], found["new_nodes"]) == (90, 4)
    new = by_type("new", "type")
    for (side, name), vector in by_type("old", "side").items():
        assert np.array_equal(new[found["types"][side], name], vector)


def test_types_are_matched_by_name_when_one_is_added():
    files = numbered_log()
    gemb("partition", files[1], out="before")
    gemb("partition", *files, "--edges=actor:plays:film=has.tsv", partitions=2, out="after")
    gemb("train-embeddings", "before", out="old", model="complex", **QUICK)
    found = gemb("train-embeddings", "after", init="old", freeze=True, epochs=1, out="new")["init"]
    assert (found["matched_nodes"], found["matched_relations"]) == (90, 1)
    new = by_type("new", "type")
    assert all(np.array_equal(new[key], row) for key, row in by_type("old", "type").items())


def test_a_name_of_several_types_takes_no_vector_of_an_untyped_model():
    gemb("partition", *numbered_log(), out="typed")
    gemb("partition", "rates.tsv", out="merged")
    gemb("train-embeddings", "merged", out="old", **QUICK)
    found = gemb("train-embeddings", "typed", init="old", epochs=0, out="new")["init"]
    assert (found["matched_nodes"], found["ambiguous_nodes"]) == (30, 30)
    assert "drop --init" in refusal("train-embeddings", "merged", init="new", out="back")
