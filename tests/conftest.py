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
