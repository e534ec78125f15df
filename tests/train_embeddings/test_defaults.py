"""What the true defaults reach, with no flag that shortens a run."""

import pandas as pd
import pytest

from tests.support import ROOT, community_edges, gemb, refusal, write_edges

FILMS, MEDICINE = ROOT / "sample_data/films", ROOT / "sample_data/medicine"


def default_scores(*words, **flags):
    steps = [
        gemb("partition", *words, holdout=0.1, out="graph", **flags),
        gemb("train-embeddings", "graph", out="model"),
        gemb("evaluate", "model", graph="graph"),
    ]
    assert [warning for step in steps for warning in step["warnings"]] == []
    return steps[-1]


def test_a_typed_knowledge_graph():
    assert default_scores(MEDICINE / "edges.tsv", nodes=MEDICINE / "nodes.tsv")["mrr"] > 0.43


def test_a_log():
    scores = default_scores(FILMS / "ratings.csv", columns="head,tail,_,_", bipartite=True)
    assert scores["recall_at_20"] > 0.36 > scores["popularity"]["recall_at_20"]


@pytest.mark.slow
def test_the_debian_packages():
    assert default_scores(ROOT / "sample_data/edges.tsv")["mrr"] > 0.275


@pytest.mark.parametrize("accounts", [19, 300])
def test_accounts_of_one_edge_cannot_push_an_item(accounts):
    ratings = pd.read_csv(FILMS / "ratings.csv")
    rows = [*zip(ratings["user"], ratings["film"], strict=True)]
    fans = [(f"fan{number}", "pushed") for number in range(accounts)]
    gemb("partition", write_edges("e.tsv", rows + fans), bipartite=True, out="graph")
    gemb("train-embeddings", "graph", out="model")
    gemb("predict", "model", graph="graph", all=True, top=20, to="top.parquet")
    top = pd.read_parquet("top.parquet")
    assert top["head"][top["node"] == "pushed"].nunique() <= 5


def test_spectral_drops_direction_only_when_told():
    edges = [edge[::2] for edge in community_edges(relations=1)]
    gemb("partition", write_edges("e.tsv", edges), out="directed")
    gemb("partition", write_edges("both.tsv", {*edges, *(e[::-1] for e in edges)}), out="mutual")
    flags = {"model": "spectral", "dim": 8, "out": "model"}
    assert "--ignore-direction" in refusal("train-embeddings", "directed", **flags)
    assert gemb("train-embeddings", "directed", ignore_direction=True, **flags)["warnings"] == []
    assert gemb("train-embeddings", "mutual", **flags)["warnings"] == []
