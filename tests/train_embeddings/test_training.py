import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from stages.core.runtime import job
from tests.support import (
    ROOT,
    call,
    checksums,
    community_edges,
    gemb,
    manifest,
    refusal,
    vectors,
    write_edges,
)


def hits(model, graph):
    return gemb("evaluate", model, graph=graph)["hits_at_10"]


@pytest.mark.parametrize(
    "flags",
    [
        {},
        {"negatives": "all"},
        {"degree_fraction": 1, "relation_weight": 1},
        {"staleness": 3},
        {"model": "rotate"},
        {"precision": "bf16", "dim": 32, "negatives": 16, "epochs": 20},
        {"memory": "128K"},
    ],
)
def test_it_learns_the_planted_structure(shared, flags):
    """Guessing gives 0.05."""
    summary = gemb("train-embeddings", shared / "graph6", out="model", **flags)
    assert (summary["swaps"] > 0) == ("memory" in flags)
    assert hits("model", shared / "graph6") > 0.7


@pytest.mark.parametrize(
    ("shape", "flags"),
    [
        ("undirected", {}),
        ("undirected", {"model": "distmult"}),
        ("bipartite", {"model": "dot"}),
        ("bipartite", {"negatives": "all"}),
    ],
)
def test_defaults_serve_a_plain_graph_of_100_nodes(shape, flags):
    edges = [edge[::2] for edge in community_edges(nodes=100, count=900, relations=1)]
    gemb(
        "partition",
        write_edges("e.tsv", edges),
        holdout=0.1,
        partitions=3,
        out="graph",
        **{shape: True},
    )
    assert gemb("train-embeddings", "graph", out="model", **flags)["model"] == flags.get(
        "model", "dot"
    )
    assert hits("model", "graph") > 0.9


@pytest.mark.parametrize("flags", [{}, {"staleness": 2}, {"memory": "12K"}, {"threads": 3}])
def test_the_same_seed_gives_the_same_bytes(shared, flags):
    for out, seed in (("a", 1), ("b", 1), ("c", 2)):
        gemb(
            "train-embeddings",
            shared / "graph6",
            dim=16,
            epochs=2,
            device="cpu",
            seed=seed,
            out=out,
            **flags,
        )
    assert checksums("a") == checksums("b") != checksums("c")


def test_transe_learns_a_translation():
    """It cannot go round a cycle, so here each community leads to a twin, and no further."""
    edges = [(h, r, f"twin-{t}") for h, r, t in community_edges(relations=1)]
    gemb("partition", write_edges("e.tsv", edges), holdout=0.1, out="graph")
    gemb("train-embeddings", "graph", model="transe", dim=16, out="model")
    assert hits("model", "graph") > 0.7


def test_heavier_edges_score_higher():
    rows = [(f"u{n}", f"i{(n + k) % 20}", 9 if k else 1) for n in range(20) for k in (0, 1)]
    gemb(
        "partition",
        write_edges("e.tsv", rows),
        columns="head,tail,weight",
        bipartite=True,
        out="graph",
    )
    gemb("train-embeddings", "graph", out="model")
    for n in range(0, 20, 5):
        assert (
            gemb("predict", "model", head=f"u{n}", exclude="none")["results"][0]["node"]
            == f"i{n + 1}"
        )


@pytest.mark.parametrize(("edges", "partitions"), [(1, 1), (3, 1), (20, 16)])
@pytest.mark.parametrize("shape", [{}, {"bipartite": True}])
@pytest.mark.parametrize("negatives", [{}, {"negatives": "all"}])
def test_tiny_graphs_train(edges, partitions, shape, negatives):
    rows = [(n % 3, (n + 1) % max(edges, 2)) for n in range(edges)]
    gemb("partition", write_edges("e.tsv", rows), partitions=partitions, out="graph", **shape)
    gemb("order", "graph", buffer=2, out="order")
    assert (
        gemb("train-embeddings", "graph", order="order", epochs=2, out="model", **negatives)[
            "epochs"
        ]
        == 2
    )
    assert np.isfinite(vectors("model")).all()


@pytest.mark.parametrize("memory", ["1G", "12K"])
def test_early_stopping_keeps_the_model_that_evaluate_confirms(shared, memory):
    flags = {"dim": 16, "epochs": 200, "patience": 2, "n3": 0, "memory": memory}
    summary = gemb("train-embeddings", shared / "graph6", out="model", **flags)
    assert (summary["ended_by"], summary["epochs"]) == ("patience", summary["best_epoch"] + 2)
    history = [epoch["valid_mrr"] for epoch in manifest("model")["meta"]["record"]["history"]]
    found = gemb("evaluate", "model", graph=shared / "graph6", split="valid")["mrr"]
    assert found == summary["valid_mrr"] == max(history)


def test_validation_does_not_change_the_model(shared):
    flags = {"dim": 16, "epochs": 3, "memory": "12K", "device": "cpu"}
    gemb("train-embeddings", shared / "graph6", out="plain", **flags)
    summary = gemb("train-embeddings", shared / "graph6", validate=True, out="watched", **flags)
    assert checksums("plain") == checksums("watched")
    assert (
        summary["valid_mrr"]
        == gemb("evaluate", "plain", graph=shared / "graph6", split="valid")["mrr"]
    )


@pytest.mark.parametrize("lr", [1e3, 1e30])
def test_a_diverged_run_stops_and_spares_the_old_model(shared, lr):
    shutil.copytree(shared / "model1", "model")
    message = refusal("train-embeddings", shared / "graph1", lr=lr, out="model", code=1)
    assert "diverged" in message and "--lr" in message
    assert checksums("model") == checksums(shared / "model1")


def test_more_epochs_go_on_from_a_finished_model(shared):
    shutil.copytree(shared / "model1", "model")
    code, _, log = call("train-embeddings", shared / "graph1", dim=16, epochs=8, out="model")
    assert code == 0 and "epoch 6/8" in log and "epoch 5/8" not in log
    old, new = (manifest(m)["meta"]["record"]["history"] for m in (shared / "model1", "model"))
    assert new[:5] == old and new[-1]["loss"] < old[-1]["loss"]


def test_max_time_ends_with_a_usable_model(shared):
    flags = {"dim": 16, "epochs": 10**6, "memory": "12K", "out": "model"}
    summary = gemb("train-embeddings", shared / "graph6", max_time="3s", **flags)
    assert summary["ended_by"] == "max_time"
    assert gemb("info", "model", verify=True)["loss"] > 0
    assert gemb("train-embeddings", shared / "graph6", max_time="3s", **flags)["reused"]
    later = gemb("train-embeddings", shared / "graph6", max_time="0.1s", **flags)
    assert later["train_seconds"] > summary["train_seconds"]


def test_the_disk_is_checked_first(shared, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    assert "of disk" in refusal("train-embeddings", shared / "graph1", out="model", code=1)
    assert not Path("model/manifest.json").exists()


@pytest.mark.parametrize(
    "flags",
    [
        {"dim": 7},
        {"negatives": 0},
        {"lr": "nan"},
        {"memory": "4K"},
        {"freeze": True},
        {"relation_weight": 1, "model": "dot"},
    ],
)
def test_bad_options(shared, flags):
    flag = "--" + next(iter(flags)).replace("_", "-")
    assert flag in refusal("train-embeddings", shared / "graph1", out="model", **flags)


def test_the_sample_graph_keeps_its_accuracy():
    gemb("partition", ROOT / "sample_data" / "edges.tsv", holdout=0.05, out="graph")
    gemb("train-embeddings", "graph", dim=32, negatives=128, epochs=6, device="cpu", out="model")
    assert gemb("evaluate", "model", graph="graph")["mrr"] > 0.195


def test_rotate_learns_a_cycle_and_exports_its_angles():
    """No translation comes back to where it began."""
    edges = [
        (f"n{n}-{a}", "next", f"n{(n + 1) % 5}-{b}")
        for n in range(5)
        for a in range(6)
        for b in range(6)
    ]
    gemb("partition", write_edges("e.tsv", edges), holdout=0.1, out="graph")
    gemb("train-embeddings", "graph", model="rotate", dim=16, out="model")
    assert gemb("evaluate", "model", graph="graph")["mrr"] > 0.95
    assert gemb("export", "model", relations=True, to="angles.npy")["dim"] == 8
    assert np.load("angles.npy").shape == (1, 8)


@pytest.mark.parametrize(
    ("flags", "word"),
    [
        ({}, "features"),
        ({"model": "complex", "relation_weight": 1}, "--relation-weight"),
        ({"negatives": "all", "degree_fraction": 0.2}, "--degree-fraction"),
    ],
)
def test_what_has_no_effect_gets_a_warning(attributed, flags, word):
    result = gemb("train-embeddings", attributed / "links", dim=4, epochs=0, out="model", **flags)
    assert word in " ".join(result["warnings"])


def test_a_finished_model_needs_room_for_two_more_to_train_further(shared, monkeypatch):
    words, flags = ("train-embeddings", shared / "graph1"), {"dim": 100, "out": "model"}
    gemb(*words, epochs=1, **flags)
    table = 200 * 2 * 100 * 4
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=int(1.5 * table)))
    assert "make room" in refusal(*words, epochs=2, code=1, **flags)


def test_a_run_goes_on_with_less_memory(shared, monkeypatch):
    words, flags = ("train-embeddings", shared / "graph6"), {"dim": 64, "out": "model"}
    result_of_one = gemb(*words, epochs=1, **flags)
    assert result_of_one["buffer"] == 6
    monkeypatch.setattr(job, "machine_memory", lambda: 80_000)
    result = gemb(*words, epochs=2, **flags)
    assert (result["buffer"], result["epochs"]) == (3, 2) and not result["warnings"]
    monkeypatch.setattr(job, "machine_memory", lambda: 40_000)
    assert not gemb(*words, epochs=3, **flags)["settings"]["per_element"]
    first, _, last = (each["loss"] for each in manifest("model")["meta"]["record"]["history"])
    assert first == result_of_one["loss"] > last


def test_more_negatives_than_nodes_are_all_nodes(shared):
    for negatives in ("all", 10**8):
        flags = {"negatives": negatives, "batch_size": 100, "dim": 8, "epochs": 1}
        gemb("train-embeddings", shared / "graph1", out=negatives, **flags)
    assert np.array_equal(vectors("all"), vectors(str(10**8)))


def test_a_step_that_does_not_fit_is_refused():
    gemb("partition", write_edges("e.tsv", [(n, n + 1) for n in range(20_000)]), out="graph")
    flags = {"negatives": "all", "dim": 512, "batch_size": 1000, "memory": "100M"}
    assert "lower --negatives" in refusal("train-embeddings", "graph", out="model", **flags)
