"""Nothing is scored on what it has learnt from, and a MODEL finds its own GRAPH."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stages.core.graph import seen
from tests.fitting import classification, write_libsvm, write_parquet
from tests.support import community_edges, gemb, manifest, refusal, write_edges

QUICK = {"dim": 8, "epochs": 1}


def trained(name, *words, train=QUICK, **flags):
    gemb("partition", *words, out=f"{name}-graph", **flags)
    gemb("train-embeddings", f"{name}-graph", out=name, **train)
    return name


@pytest.fixture
def edges():
    path = write_edges("e.tsv", community_edges())
    gemb("partition", path, holdout=0.1, out="cut")
    return path


@pytest.mark.parametrize(
    "other",
    [{}, {"holdout": 0.1, "train_all": True}, {"holdout": 0.01}],
)
def test_a_model_of_another_cut_is_refused_even_without_its_graph(edges, other):
    shutil.rmtree(trained("model", edges, **other) + "-graph")
    for split in ("valid", "test"):
        assert "has learnt from" in refusal("evaluate", "model", graph="cut", split=split)


@pytest.mark.parametrize("known_edges", [seen.ALL_EDGES, 200])
def test_what_was_seen_passes_through_init(edges, monkeypatch, known_edges):
    monkeypatch.setattr(seen, "ALL_EDGES", known_edges)
    gemb("train-embeddings", "cut", init=trained("all", edges), out="child", **QUICK)
    gemb("train-embeddings", "cut", init="child", out="grandchild", **QUICK)
    for each in ("all", "all-graph", "child"):
        shutil.rmtree(each)
    assert "has learnt from" in refusal("evaluate", "grandchild", graph="cut")
    for words in (["--validate"], ["--patience", "2"]):
        flags = {"init": "grandchild", "out": "watched", **QUICK}
        assert "has learnt from" in refusal("train-embeddings", "cut", *words, **flags)


def test_a_growing_graph_is_scored_from_night_to_night(edges):
    trained("yesterday", write_edges("y.tsv", community_edges()[::2]), holdout=0.1)
    gemb("train-embeddings", "cut", init="yesterday", out="today", **QUICK)
    assert gemb("evaluate", "today")["warnings"] == []


def test_an_edge_may_come_again_in_a_log_but_a_refit_is_not_scored():
    pairs = np.random.default_rng(0).integers(40, size=(3000, 2))
    rows = [
        (f"u{user}", f"i{item}", 1_700_000_000 + 60 * n) for n, (user, item) in enumerate(pairs)
    ]
    flags = {"columns": "head,tail,time", "split_by": "time", "holdout": 0.1, "bipartite": True}
    trained("yesterday", write_edges("y.tsv", rows[:2000]), **flags)
    trained("today", write_edges("t.tsv", rows), train=QUICK | {"init": "yesterday"}, **flags)
    assert gemb("evaluate", "today")["mrr"] > 0
    trained("refit", "t.tsv", train_all=True, **flags)
    assert "has learnt from" in refusal("evaluate", "refit", graph="today-graph")


def test_a_spectral_model_and_one_fed_by_a_model_are_refused_too():
    path = write_edges("e.tsv", [edge[::2] for edge in community_edges(relations=1)])
    trained("all", path, undirected=True, train={"model": "spectral", "dim": 8})
    gemb("partition", path, undirected=True, holdout=0.1, features="all", out="cut")
    assert "has learnt from" in refusal("evaluate", "all", graph="cut")
    gemb("train-embeddings", "cut", model="sage", out="network", **QUICK)
    assert "has learnt from" in refusal("evaluate", "network", graph="cut")


def test_a_test_file_that_is_part_of_the_training_file_is_held_out(edges):
    held_out = community_edges()[::10]
    rest = write_edges("rest.tsv", sorted(set(community_edges()) - set(held_out)))
    test = write_edges("test.tsv", held_out)
    scores = [
        gemb("evaluate", trained(name, each, test=test))
        for name, each in (("a", edges), ("b", rest))
    ]
    assert scores[0]["mrr"] == scores[1]["mrr"]


def as_released(model):
    """Take from a model what earlier releases did not store."""
    record = manifest(model)
    del record["files"]["seen-edges"], record["meta"]["seen"]
    record["meta"]["graph"] = {"fingerprint": record["meta"]["graph"]["fingerprint"]}
    Path(model, "manifest.json").write_text(json.dumps(record))
    return model


def test_a_model_that_recorded_nothing_still_scores_and_is_still_caught(edges):
    gemb("train-embeddings", "cut", out="honest", **QUICK)
    expected = gemb("evaluate", "honest", graph="cut")["mrr"]
    assert gemb("evaluate", as_released("honest"))["mrr"] == expected
    assert "has learnt from" in refusal("evaluate", as_released(trained("all", edges)), graph="cut")
    shutil.rmtree("all-graph")
    assert "has learnt from" in refusal("evaluate", "all", graph="cut")


def test_a_model_finds_its_graph_while_that_has_the_same_edges(edges):
    gemb("partition", edges, holdout=0.1, out="a/graphs/g")
    gemb("train-embeddings", "a/graphs/g", out="a/model", **QUICK)
    expected = gemb("evaluate", "a/model", graph="a/graphs/g")["mrr"]
    Path("a").rename("b")
    assert gemb("evaluate", "b/model")["mrr"] == expected
    gemb("partition", edges, holdout=0.1, partitions=3, out="b/graphs/g")
    assert gemb("evaluate", "b/model")["mrr"] == pytest.approx(expected)
    gemb("partition", edges, holdout=0.1, seed=1, out="b/graphs/g")
    assert "give --graph" in refusal("evaluate", "b/model")
    assert "--exclude none" in refusal("predict", "b/model", head="n1", relation="r0")


def test_labels_that_a_network_has_learnt_are_not_scored(attributed):
    labels = pd.read_csv(attributed / "labels.csv")
    labels.drop(columns="split").to_csv("all.csv", index=False)
    flags = {"features": attributed / "x.parquet", "train": QUICK | {"model": "sage"}}
    trained("network", attributed / "edges.tsv", labels="all.csv", **flags)
    gemb("optimize-qn", "network", labels="all.csv", holdout=0.2, out="fit")
    assert "`split` column" in refusal("evaluate", "fit", data="network", labels="all.csv")

    gemb("train-embeddings", attributed / "classes", out="honest", **flags["train"])
    gemb("optimize-qn", "honest", labels=attributed / "labels.csv", out="fit")
    assert (
        gemb("evaluate", "fit", data="honest", labels=attributed / "labels.csv")["rows"]
        == (labels["split"] == "test").sum()
    )


def test_fitted_rows_are_known_in_any_file():
    x, y = classification()
    gemb("optimize-qn", write_libsvm("a.svm", x[::2], y[::2]), out="fit")
    assert gemb("evaluate", "fit", data=write_libsvm("b.svm", x[1::2], y[1::2]))["rows"] == 300
    for path in ("a.svm", write_libsvm("all.svm", x, y)):
        assert "was fitted on" in refusal("evaluate", "fit", data=path)
    gemb("optimize-qn", write_parquet("a.parquet", x[::2], y[::2]), out="fit")
    assert "was fitted on" in refusal("evaluate", "fit", data=write_parquet("all.parquet", x, y))


def test_a_fit_is_applied_only_to_the_vectors_that_it_was_fitted_on(shared):
    Path("labels.tsv").write_text("".join(f"n{n}\tc{n // 100}\n" for n in range(0, 200, 2)))
    gemb("optimize-qn", shared / "model1", labels="labels.tsv", out="fit")
    for name in ("model1", "model6"):
        gemb("export", shared / name, to=f"{name}.parquet")
    for own, other in (
        (shared / "model1", shared / "model6"),
        ("model1.parquet", "model6.parquet"),
    ):
        assert gemb("predict", "fit", data=own, to="p.csv")["warnings"] == []
        assert "vectors" in refusal("predict", "fit", data=other, to="p.csv")
