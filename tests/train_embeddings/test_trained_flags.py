"""`trained` is true only for a vector that has learned."""

import pandas as pd

from tests.support import community_edges, gemb, write_edges


def trained(model):
    count = gemb("export", model, to="v.parquet")["untrained_nodes"]
    table = pd.read_parquet("v.parquet")
    assert count == (~table["trained"]).sum()
    return set(table["node"][table["trained"]])


def test_carrying_over_trains_nothing_and_forgets_nothing():
    old = [("a", "b"), ("b", "c"), ("c", "a")]
    gemb("partition", write_edges("old.tsv", old), out="old")
    gemb("train-embeddings", "old", dim=4, out="model")
    new, test = write_edges("new.tsv", [("a", "b"), ("b", "d")]), write_edges("t.tsv", [("c", "a")])
    gemb("partition", new, test=test, out="new")
    gemb("train-embeddings", "new", init="model", epochs=0, out="carried")
    assert trained("carried") == {"a", "b", "c"}
    assert not any(row["trained"] for row in gemb("predict", "carried", near="d")["results"])
    gemb("train-embeddings", "new", init="carried", freeze=True, epochs=1, out="frozen")
    assert trained("frozen") == {"a", "b", "c"}
    gemb("train-embeddings", "new", init="model", epochs=1, out="carried")
    assert trained("carried") == {"a", "b", "c", "d"}


def test_edges_of_no_weight_teach_nothing():
    edges = write_edges("e.tsv", [("a", "b", 1), ("b", "c", 2), ("c", "d", 0)])
    gemb("partition", edges, columns="head,tail,weight", undirected=True, out="graph")
    for model in ("complex", "spectral"):
        gemb("train-embeddings", "graph", model=model, dim=4, out=model)
        assert trained(model) == {"a", "b", "c"}


def test_a_first_epoch_that_is_cut_short():
    gemb("partition", write_edges("e.tsv", community_edges(2000, 4000)), out="graph")
    result = gemb(
        "train-embeddings", "graph", dim=4, batch_size=2, max_time="0.000001s", out="model"
    )
    assert (result["ended_by"], result["epochs"]) == ("max_time", 0)
    assert "--max-time" in result["warnings"][0]
    assert 0 < len(trained("model")) < result["nodes"] / 4
