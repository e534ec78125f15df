"""`gemb embed` with a GraphSAGE model. test_sage.py checks the stored vectors that it must give."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support import (
    ROOT,
    copy_stored,
    file_of,
    gemb,
    named_edges,
    named_vectors,
    refusal,
    write_edges,
)
from tests.train_embeddings.typed import SIZES, typed_edges, typed_graph

EXACT = {"model": "sage", "fanout": "all,all", "dtype": "fp32", "dim": 8, "device": "cpu"}


@pytest.fixture(scope="module")
def model(attributed, tmp_path_factory):
    out = tmp_path_factory.mktemp("sage") / "model"
    gemb("train-embeddings", attributed / "classes", epochs=20, out=out, **EXACT)
    return out


def pairs_of(graph):
    return [(head, tail) for head, _, tail in named_edges(graph)]


def assert_vectors(expected, rows, prefix=""):
    frame = pd.read_parquet("new.parquet")
    assert len(frame) == rows
    own = [expected[name.removeprefix(prefix)] for name in frame["node"]]
    np.testing.assert_allclose(np.stack(frame["embedding"]), own, atol=1e-4)


@pytest.mark.parametrize("memory", ["1G", "8K"])
def test_its_own_graph_gets_the_stored_vectors_and_classes(attributed, model, memory):
    flags = {"graph": attributed / "classes", "memory": memory}
    gemb("embed", model, to="new.parquet", **flags)
    assert_vectors(named_vectors(model), 310)
    gemb("export", model, to="all.parquet")
    assert pd.read_parquet("new.parquet")["trained"].equals(
        pd.read_parquet("all.parquet")["trained"]
    )
    gemb("embed", model, classes=True, to="new.csv", **flags)
    gemb("predict", model, classes=True, to="all.csv")
    columns = ["node", "prediction", "probability"]
    new, stored = (pd.read_csv(name)[columns] for name in ("new.csv", "all.csv"))
    pd.testing.assert_frame_equal(new, stored, atol=1e-4)


def test_another_graph_comes_as_files(attributed, model):
    """It is the same graph under other names, with repeats and a self-loop."""
    pairs = [("x" + head, "x" + tail) for head, tail in pairs_of(attributed / "classes")]
    write_edges("e.tsv", [*pairs, *(pair[::-1] for pair in pairs[:50]), ("xn9", "xn9")])
    features = pd.read_parquet(attributed / "x.parquet")
    features.assign(node="x" + features["node"]).to_parquet("x.parquet")
    result = gemb("embed", model, edges="e.tsv", features="x.parquet", to="new.parquet")
    assert_vectors(named_vectors(model), 310, prefix="x")
    assert (result["nodes_without_features"], result["untrained_nodes"]) == (5, 10)


def test_new_nodes_join_a_graph(attributed, model):
    new, pairs = {"n17", "n18", "n230"}, pairs_of(attributed / "classes")
    features = pd.read_parquet(attributed / "x.parquet")
    features[~features["node"].isin(new)].to_parquet("old.parquet")
    features[features["node"].isin(new)].to_parquet("x.parquet")
    write_edges("old.tsv", [pair for pair in pairs if new.isdisjoint(pair)])
    gemb("partition", "old.tsv", features="old.parquet", partitions=2, out="graph")
    write_edges("e.tsv", [pair for pair in pairs if not new.isdisjoint(pair)] + pairs[:300])
    gemb("embed", model, graph="graph", edges="e.tsv", features="x.parquet", to="new.parquet")
    assert_vectors(named_vectors(model), 3)


def test_a_typed_graph_and_a_centred_feature():
    names = [f"{kind}{number}" for kind, size in SIZES.items() for number in range(size)]
    rng = np.random.default_rng(0)
    values = {"year": rng.integers(2015, 2025, len(names)), "x": rng.normal(size=len(names))}
    pd.DataFrame({"node": names, **values}).astype({"year": float})[2:].to_parquet("x.parquet")
    typed_graph(features="x.parquet", partitions=3)
    gemb("train-embeddings", "graph", epochs=2, out="model", **EXACT)
    gemb("export", "model", to="all.parquet")
    stored = pd.read_parquet("all.parquet").set_index("node")
    write_edges("e.tsv", typed_edges())
    for flags in ({"graph": "graph"}, {"edges": "e.tsv", "features": "x.parquet"}):
        gemb("embed", "model", to="new.parquet", **flags)
        assert_vectors(named_vectors("model"), len(stored))
        types = pd.read_parquet("new.parquet").set_index("node")["type"]
        assert types.to_dict() == stored["type"].to_dict()


def test_bad_input_gets_one_line(attributed, model, shared):
    def refused(model=model, **flags):
        return refusal("embed", model, to="new.parquet", **flags)

    edges, features = write_edges("e.tsv", [("a", "b")]), pd.read_parquet(attributed / "x.parquet")
    assert "--graph" in refused()
    assert "--features" in refused(edges=edges)
    assert "--features" in refused(graph=shared / "graph1")
    assert "spell" in refused(edges=edges, features=attributed / "x.parquet")
    Path("x.csv").write_text("node,x,y\na,1,2\n")
    assert "2 features a node" in refused(edges=edges, features="x.csv")
    features[:2].assign(node="a").to_parquet("x.parquet")
    assert "'a' twice" in refused(edges=edges, features="x.parquet")
    features[:1].assign(node="a", features=[[1e38] * 12]).to_parquet("x.parquet")
    assert "overflowed" in refused(edges=edges, features="x.parquet")
    old = ROOT / "tests/stored/format-1/sage"
    assert "--epochs" in refused(old, graph=attributed / "classes")


def test_a_network_of_the_first_release_embeds_after_one_more_epoch():
    copy_stored("old")
    gemb("train-embeddings", batches="old/batches", dim=4, epochs=3, device="cpu", out="old/sage")
    width = len(np.load(file_of("old/sage", "feature-scales")))
    np.save("x.npy", np.ones((2, width)))
    flags = {"edges": write_edges("e.tsv", [(0, 1)]), "features": "x.npy", "to": "new.npy"}
    assert gemb("embed", "old/sage", **flags)["rows"] == 2 and np.load("new.npy").any()
