import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from stages.core.scores import held_out, ranking
from stages.core.scores.scan import Reducer
from stages.evaluate import links
from tests.support import (
    call,
    community_edges,
    file_of,
    gemb,
    manifest,
    node_names,
    numbered_edges,
    overwrite_vectors,
    reference_scores,
    refusal,
    vectors,
    write_edges,
)


def brute_force_ranks(model, graph):
    meta = manifest(graph)["meta"]
    known = {
        tuple(edge)
        for split in ("train", "valid", "test")
        for edge in numbered_edges(graph, split).tolist()
    }
    if meta["undirected"]:
        known |= {edge[::-1] for edge in known}
    heads, tails = range(meta["sides"][0]), range(sum(meta["sides"][:-1]), sum(meta["sides"]))
    ranks = []
    for h, r, t in numbered_edges(graph, "test").tolist():
        for scores, truth, others in (
            (reference_scores(model, h, r), t, [n for n in tails if (h, r, n) not in known]),
            (reference_scores(model, t, r, True), h, [n for n in heads if (n, r, t) not in known]),
        ):
            ranks.append(
                1
                + (scores[others] > scores[truth]).sum()
                + (scores[others] == scores[truth]).sum() / 2
            )
    return np.reshape(ranks, (-1, 2))


def assert_matches(report, ranks):
    assert report["mrr"] == pytest.approx((1 / ranks).mean(), abs=1e-12)
    assert report["mean_rank"] == pytest.approx(ranks.mean(), abs=1e-9)
    assert [report[f"hits_at_{k}"] for k in (1, 3, 10)] == [(ranks <= k).mean() for k in (1, 3, 10)]


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        # The quick tests have each model once, and each shape at least once.
        pytest.param(model, shape, marks=() if row % 3 == column else pytest.mark.slow)
        for row, model in enumerate(["complex", "distmult", "transe", "rotate", "dot"])
        for column, shape in enumerate([{}, {"undirected": True}, {"bipartite": True}])
    ],
    ids=str,
)
def test_ranks_match_brute_force(model, shape, monkeypatch):
    monkeypatch.setattr(Reducer, "block_nodes", 13)
    monkeypatch.setattr("stages.core.scores.known._MIN_WINDOW_PAIRS", 40)
    monkeypatch.setattr(Reducer, "tile_scores", 13 * 8)
    monkeypatch.setattr(ranking, "_MIN_BATCH", 40)
    edges = write_edges("e.tsv", community_edges(nodes=100, count=900))
    gemb("partition", edges, holdout=0.1, partitions=3, out="graph", **shape)
    gemb("train-embeddings", "graph", model=model, dim=10, epochs=2, out="model")
    report, ranks = (
        gemb("evaluate", "model", graph="graph", memory="1K"),
        brute_force_ranks("model", "graph"),
    )
    assert_matches(report, ranks)
    assert_matches(report["tails"], ranks[:, 0])
    for name, values in (("mrr", 1 / ranks), ("hits_at_10", ranks <= 10)):
        ends = stats.t.interval(
            0.95, len(ranks) - 1, values.mean(), values.std() / (len(ranks) - 1) ** 0.5
        )
        assert report["interval"][name] == pytest.approx(np.clip(ends, 0, 1))
    relations = numbered_edges("graph", "test")[:, 1]
    assert [row["relation"] for row in report["per_relation"]] == ["r0", "r1", "r2"]
    for relation, row in enumerate(report["per_relation"]):
        assert_matches(row, ranks[relations == relation])


@pytest.mark.parametrize("block", [7, 64, 2048])
@pytest.mark.parametrize("distinct", [0, 1, 5])
def test_shared_vectors_tie(shared, block, distinct, monkeypatch):
    monkeypatch.setattr(Reducer, "block_nodes", block)
    shutil.copytree(shared / "model6", "model")
    rng = np.random.default_rng(0)
    pool = rng.normal(size=(distinct, 16)) if distinct else np.zeros((1, 16))
    overwrite_vectors("model", pool[rng.integers(len(pool), size=200)])
    report = gemb("evaluate", "model", graph=shared / "graph6")
    assert_matches(report, brute_force_ranks("model", shared / "graph6"))
    assert report["mrr"] < 0.05


def test_all_three_splits_are_filtered_and_unseen_nodes_ranked():
    splits = {
        "valid": write_edges("v.tsv", [(0, 2)]),
        "test": write_edges("t.tsv", [(0, 3), (0, 4)]),
    }
    gemb("partition", write_edges("e.tsv", [(0, 1)]), out="graph", **splits)
    gemb("train-embeddings", "graph", model="dot", dim=1, epochs=1, out="model")
    values = {"0": 1, "1": 9, "2": 8, "3": 7, "4": 6}
    overwrite_vectors("model", np.array([[values[name]] for name in node_names("model")]))
    report = gemb("evaluate", "model", graph="graph")
    assert (report["tails"]["mrr"], report["edges"], report["edges_with_unseen_nodes"]) == (1, 2, 2)


@pytest.mark.parametrize("flags", [{}, {"protocol": "sampled", "candidates": 2}])
def test_a_nan_row_fails(shared, flags):
    shutil.copytree(shared / "model6", "model")
    table = vectors("model")
    table[77, 3] = np.nan
    overwrite_vectors("model", table)
    message = refusal("evaluate", "model", graph=shared / "graph6", **flags)
    assert "NaN" in message and node_names("model")[77] in message


@pytest.mark.parametrize("flags", [{}, {"protocol": "sampled", "candidates": 50}])
def test_partitions_do_not_change_the_figure(shared, flags, monkeypatch):
    monkeypatch.setattr(held_out, "SAMPLE_EDGES", 100)
    monkeypatch.setattr(held_out, "FEWEST_EDGES", 10)
    monkeypatch.setattr(held_out, "_AUTO_FULL_LIMIT", 2 * 100 * 200)
    gemb("partition", shared / "edges.tsv", holdout=0.1, partitions=16, out="graph")
    gemb("train-embeddings", "graph", init=shared / "model1", epochs=0, out="model")
    report = gemb("evaluate", "model", graph="graph", **flags)
    assert report == gemb("evaluate", shared / "model1", graph=shared / "graph1", **flags)
    assert report["edges"] == 100 and report["edges_not_ranked"] > 0


def test_a_huge_graph_has_fewer_edges_ranked_against_all_nodes(shared, monkeypatch):
    full = gemb("evaluate", shared / "model6")
    monkeypatch.setattr(held_out, "_AUTO_FULL_LIMIT", 1000)
    monkeypatch.setattr(held_out, "FEWEST_EDGES", 120)
    monkeypatch.setattr(links, "DEFAULT_CANDIDATES", 20)
    cut = gemb("evaluate", shared / "model6")
    assert (cut["protocol"], cut["edges"], cut["candidates"]) == ("full", 120, 200)
    # A reciprocal rank has a deviation of about 0.3, and each edge has two.
    assert cut["mrr"] == pytest.approx(full["mrr"], abs=3 * 0.3 / 240**0.5)


def test_reports_and_floors(shared):
    words = "evaluate", shared / "model1", "--graph", shared / "graph1"
    report = gemb(*words, out="report", min="mrr=0.001")
    assert gemb(*words, out="report") == {**report, "reused": True}
    assert pd.read_parquet(file_of("report", "relations"))["edges"].sum() == report["edges"]
    assert "below --min" in refusal(*words, out="report", min="mrr=0.99", code=3)
    assert '"mrr"' in call(*words, json=True, min="hits_at_1=0.99")[1]
    assert "mrr=0.3" in refusal(*words, min="luck=1")


def test_a_graph_without_test_edges():
    gemb("partition", write_edges("e.tsv", [(1, 2)]), out="graph")
    gemb("train-embeddings", "graph", epochs=1, out="model")
    assert "--holdout" in refusal("evaluate", "model", graph="graph")
    assert "--holdout" in refusal("train-embeddings", "graph", validate=True, out="other")


@pytest.mark.parametrize(
    "flags",
    [{"max_drop": 0.1}, {"candidates": 5}, {"seed": 3}, {"force": True}, {"top": 5}],
    ids=str,
)
def test_a_flag_without_effect_is_named(shared, flags):
    words = "evaluate", shared / "model1", "--graph", shared / "graph1"
    result = gemb(*words, **flags)
    (warning,) = result["warnings"]
    assert warning.startswith(f"--{next(iter(flags)).replace('_', '-')} has no effect")
    assert {**result, "warnings": []} == gemb(*words)


@pytest.mark.parametrize("flags", [{"max_drop": "nan"}, {"max_drop": 2}, {"candidates": 0}])
def test_values_out_of_range(shared, flags):
    assert "finite number" in refusal("evaluate", shared / "model1", **flags)
