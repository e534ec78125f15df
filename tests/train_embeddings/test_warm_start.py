import numpy as np
import pandas as pd
import pytest

from tests.support import (
    community_edges,
    gemb,
    manifest,
    named_vectors,
    node_names,
    refusal,
    vectors,
    write_edges,
)


@pytest.fixture
def today():
    """Yesterday's graph less one node, with a new node and relation, and numbered anew."""
    kept = [edge for edge in community_edges() if "n0" not in edge]
    write_edges("old.tsv", kept)
    edges = write_edges("today.tsv", [*kept, ("fresh", "a-new-kind", "n1"), ("fresh", "r0", "n2")])
    gemb("partition", edges, partitions=4, seed=5, out="today")
    return "today"


def scores(model):
    return [row["score"] for row in gemb("predict", model, edges="old.tsv")["results"]]


@pytest.mark.parametrize("memory", ["1G", "12K"])
def test_old_edges_score_as_before(shared, today, memory):
    summary = gemb(
        "train-embeddings", today, init=shared / "model6", epochs=0, memory=memory, out="model"
    )
    assert list(summary["init"].values()) == [199, 1, 1, 3, 1]
    assert scores("model") == scores(shared / "model6")
    heads = [
        gemb("predict", m, tail="n50", relation="r1", top=3) for m in ("model", shared / "model6")
    ]
    assert heads[0] == heads[1]


def test_a_warm_epoch_beats_a_cold_one(shared, today):
    warm = gemb("train-embeddings", today, init=shared / "model1", epochs=1, out="warm")
    assert (
        warm["loss"] < gemb("train-embeddings", today, dim=16, epochs=1, out="cold")["loss"] - 0.5
    )


@pytest.mark.parametrize("memory", ["1G", "12K"])
def test_frozen_rows_stay_and_thaw_the_next_night(shared, today, memory):
    gemb(
        "train-embeddings",
        today,
        init=shared / "model1",
        freeze=True,
        epochs=2,
        memory=memory,
        out="frozen",
    )
    assert scores("frozen") == scores(shared / "model1")
    assert np.abs(named_vectors("frozen")["fresh"]).max() > 0.05
    gemb("train-embeddings", today, init="frozen", epochs=1, out="thawed")
    assert (vectors("thawed") != vectors("frozen")).any(axis=1).all()


def test_only_a_model_whose_rows_may_move_starts_at_a_lower_rate(shared, today):
    def rate(**flags):
        gemb("train-embeddings", today, epochs=0, out="model", **flags)
        return manifest("model")["meta"]["settings"]["lr"]

    old = shared / "model1"
    assert rate(init=old) < rate(init=old, freeze=True) == rate() == rate(init=old, lr=0.4)


def test_outside_vectors(today):
    names = [*node_names(today)[::2], "stranger"]
    given = np.random.default_rng(0).normal(size=(len(names), 6)).astype(np.float32)
    pd.DataFrame({"node": names, "embedding": list(given)}).to_parquet("outside.parquet")
    summary = gemb(
        "train-embeddings", today, init="outside.parquet", freeze=True, epochs=1, out="model"
    )
    assert (summary["dim"], summary["init"]["dropped_nodes"]) == (6, 1)
    assert np.array_equal(vectors("model")[::2], given[:-1])


def test_an_export_of_a_bipartite_model_starts_another():
    gemb("partition", write_edges("e.tsv", [(7, 7), (7, 8), (8, 7)]), bipartite=True, out="graph")
    gemb("train-embeddings", "graph", epochs=3, out="model")
    gemb("export", "model", to="vectors.parquet")
    gemb("train-embeddings", "graph", init="vectors.parquet", epochs=0, out="copy")
    assert np.array_equal(vectors("copy"), vectors("model"))


def test_starts_that_do_not_fit(shared, today):
    assert "has dim 16" in refusal(
        "train-embeddings", today, init=shared / "model1", dim=8, out="m"
    )
    assert "has model complex" in refusal(
        "train-embeddings", today, init=shared / "model1", model="dot", out="m"
    )
    pd.DataFrame({"node": ["stranger"], "x": [1], "y": [2]}).to_parquet("outside.parquet")
    assert "no node" in refusal("train-embeddings", today, init="outside.parquet", out="m")
