import numpy as np
import pandas as pd
import pytest

from tests.support import community_edges, gemb, write_edges


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A graph of 200 nodes in 1 and in 6 partitions, and a model of each. Tests only read them."""
    folder = tmp_path_factory.mktemp("shared")
    edges = write_edges(folder / "edges.tsv", community_edges())
    for partitions in (1, 6):
        graph = folder / f"graph{partitions}"
        gemb("partition", edges, holdout=0.1, partitions=partitions, out=graph)
        gemb("train-embeddings", graph, dim=16, epochs=5, out=folder / f"model{partitions}")
    return folder


@pytest.fixture(scope="session")
def attributed(tmp_path_factory):
    """Communities with noisy features, as the graphs `classes` (with labels) and `links`.

    Nodes from n300 up have no edge, n0 to n4 have no features, and every tenth has no label.
    """
    folder, rng = tmp_path_factory.mktemp("attributed"), np.random.default_rng(0)
    edges = [(head, tail) for head, _, tail in community_edges(300, 1500, relations=1)]
    write_edges(folder / "edges.tsv", edges)
    numbers = np.arange(310)
    table = pd.DataFrame({"node": [f"n{number}" for number in numbers]})
    features = rng.normal(size=(31, 12))[numbers // 10] + rng.normal(size=(310, 12))
    table.assign(features=list(features.astype(np.float32)))[5:].to_parquet(folder / "x.parquet")
    table["label"] = [f"c{number // 10 % 3}" for number in numbers]
    table["split"] = np.where(numbers % 3, "train", "test")
    table[numbers % 10 > 0].to_csv(folder / "labels.csv", index=False)
    flags = {"features": folder / "x.parquet", "holdout": 0.1, "undirected": True, "partitions": 3}
    gemb("partition", folder / "edges.tsv", out=folder / "links", **flags)
    flags["labels"] = folder / "labels.csv"
    gemb("partition", folder / "edges.tsv", out=folder / "classes", **flags)
    return folder
