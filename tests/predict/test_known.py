"""What a user has already is not offered, and a node that has learnt nothing is no answer."""

import numpy as np
import pandas as pd
import pytest

from stages.core.graph.adjacency import Adjacency
from tests.support import ROOT, gemb, named_edges, write_edges

RATINGS = ROOT / "sample_data/films/ratings.csv"


@pytest.fixture(scope="module")
def liked(tmp_path_factory):
    """A model of the ratings of 4 and 5, in which the last month's films have no training edge."""
    folder = tmp_path_factory.mktemp("liked")
    flags = {"min_weight": 4, "holdout": 0.1, "split_by": "time"}
    gemb("partition", f"--edges=user:rates:film={RATINGS}", out=folder / "graph", **flags)
    gemb("train-embeddings", folder / "graph", dim=16, epochs=3, out=folder / "model")
    return folder


def pairs(table, *columns):
    return set(table[list(columns)].astype(str).itertuples(index=False, name=None))


def offered(liked, top=20, **flags):
    gemb("predict", liked / "model", all=True, top=top, to="top.parquet", **flags)
    return pairs(pd.read_parquet("top.parquet"), "head", "node")


def test_no_row_of_the_log_is_offered_however_low_its_rating(liked):
    rated = pairs(pd.read_csv(RATINGS), "user", "film")
    assert not offered(liked) & rated and not offered(liked, graph=liked / "graph") & rated
    assert len(offered(liked, exclude="none") & rated) > 1000


@pytest.mark.slow
def test_every_file_of_edges_to_exclude_counts(liked):
    first, second = np.array_split(sorted(offered(liked, top=2)), 2)
    files = [f"--exclude-edges={write_edges(n, each)}" for n, each in (("a", first), ("b", second))]
    gemb("predict", liked / "model", *files, all=True, top=2, to="top.parquet")
    assert not pairs(pd.read_parquet("top.parquet"), "head", "node") & offered(liked, top=2)


def test_an_untrained_node_is_no_answer_and_gets_none(liked):
    trained = {tail for _, _, tail in named_edges(liked / "graph")}
    new = {tail for _, _, tail in named_edges(liked / "graph", "test")} - trained
    assert new and {film for _, film in offered(liked, top=300)} == trained
    assert gemb("predict", liked / "model", tail=min(new))["results"] == []
    gemb("export", liked / "model", to="films.parquet")
    films = pd.read_parquet("films.parquet").query("type == 'film'").set_index("node")
    assert not np.stack(films.loc[list(new), "embedding"]).any()


def test_each_part_reads_only_its_own_known_edges(liked, monkeypatch):
    read, entries = [], Adjacency.entries

    def counted(self, nodes):
        read.append(self.counts(nodes).sum())
        return entries(self, nodes)

    monkeypatch.setattr(Adjacency, "entries", counted)
    monkeypatch.setattr("stages.core.scores.known._MIN_WINDOW_PAIRS", 1000)
    monkeypatch.setattr("stages.core.scores.known._RUN_NODES", 1000)
    offered(liked, top=1)
    assert len(read) > 20 and 0 < sum(read) <= len(pd.read_csv(RATINGS))
