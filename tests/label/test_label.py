import json
import signal
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import gemb as package
from stages.core.graph.graph import Graph
from stages.core.graph.target import Known, Target
from stages.core.scores.label_validation import Judge
from stages.label.boosting import TreeRoute
from stages.label.folds import Folds, sample_of
from stages.label.linear import LinearRoute
from stages.label.options import ROUTES
from stages.label.search import Search
from stages.label.self_training import with_guesses
from tests.labelled import (
    CLASSES,
    NAMES,
    NODES,
    NUMBERS,
    SPLITS,
    by_node,
    chances,
    dense_features,
    labelled_graph,
    plain_edges,
    sparse_features,
    write_features,
    write_labels,
)
from tests.support import call, checksums, gemb, refusal, start, write_edges

IS_TEST = SPLITS == "test"
WITH_AND_WITHOUT_VALID = [
    SPLITS,
    pytest.param(np.where(IS_TEST, "test", "train"), marks=pytest.mark.slow),
]


def label(graph="graph", **flags):
    result = gemb("label", graph, **{"out": "m", "to": "out.parquet", "threads": 1} | flags)
    return result, by_node("out.parquet")


@pytest.mark.parametrize(
    "features", [None, pytest.param(dense_features(), marks=pytest.mark.slow), sparse_features()]
)
def test_it_keeps_the_best_route_and_the_other_commands_take_it(features):
    result, table = label(labelled_graph(features=features))
    tried = {"spectral"} if features is None else {"spread", "sage"}
    assert tried | {"hops", "trees", "mean"} < set(result["routes"])
    assert result["routes"][result["route"]] == max(result["routes"].values())
    valid = gemb("evaluate", "m", split="valid")["accuracy"]
    assert valid == pytest.approx(result["routes"][result["route"]])
    right = (table["prediction"].astype(int) == CLASSES)[IS_TEST].mean()
    assert gemb("evaluate", "m", out="scores")["accuracy"] == pytest.approx(right) and right > 0.9
    np.testing.assert_allclose(chances(table).sum(axis=1), 1)
    gemb("predict", "m", classes=True, to="again.parquet")
    assert by_node("again.parquet").equals(table)
    swapped = labelled_graph(splits=SPLITS[::-1], out="g")
    assert "learnt the labels" in refusal("evaluate", "m", graph=swapped)
    Path("out.parquet").unlink()
    assert label()[0]["reused"] and not Path("m/.trials").exists()


def test_the_report_and_python():
    edges = pd.DataFrame(plain_edges(), columns=["head", "tail"])
    labels = pd.Series(CLASSES, NAMES)
    package.partition(edges, labels=labels, holdout_labels=0.2, undirected=True, out="graph")
    result = package.label("graph", out="m", route=["spectral"])
    model = package.load("m")
    assert model.evaluate(out="scores")["accuracy"] > 0.9
    assert len(model.predict(classes=True)) == NODES
    new = model.embed(pd.DataFrame({"head": "new", "tail": ["n11", "n12"]})).to_pylist()
    assert [(row["node"], row["prediction"]) for row in new] == [("new", "1")]
    gemb("report", "graph", "m", "scores", to="page.html")
    assert f"The route that was kept is {result['route']}" in Path("page.html").read_text()


@pytest.mark.parametrize("route", ROUTES)
def test_random_labels_stay_at_chance_and_test_labels_change_nothing(route):
    labels = np.random.default_rng(1).integers(2, size=NODES)
    result, table = label(labelled_graph(labels, dense_features()), route=route)
    assert max(result["routes"].values()) < 0.68
    assert abs(roc_auc_score(labels[IS_TEST], table["probability_1"][IS_TEST]) - 0.5) < 0.15
    assert table["probability"][IS_TEST].mean() < 0.62
    changed = np.where(IS_TEST, 2 + NUMBERS % 5, labels)
    assert label(labelled_graph(changed, dense_features(), out="other"), route=route)[1].equals(
        table
    )


def test_cross_validation_stays_at_chance_too():
    labels = np.random.default_rng(2).integers(2, size=NODES)
    result, _ = label(labelled_graph(labels, dense_features(), splits=None))
    assert result["validation"] == "cross-validation" and max(result["routes"].values()) < 0.6


def test_a_few_labels_are_cross_validated_and_all_are_then_used():
    splits = np.where((NUMBERS % 10 == 0) & (NUMBERS < 150), "train", "test")
    result, table = label(labelled_graph(features=sparse_features(), splits=splits))
    assert result["labels"] == {"train": 15, "fitted": 15, "valid": 15}
    assert result["validation"] == "cross-validation"
    assert (table["prediction"].astype(int) == CLASSES).mean() > 0.8


def test_a_rare_class_is_ranked_and_its_probabilities_add_up():
    is_fraud = NUMBERS // 10 % 14 == 3
    result, table = label(labelled_graph(np.where(is_fraud, "fraud", "sound")))
    risks = table["probability_fraud"][IS_TEST]
    assert result["metric"] == "auc" and roc_auc_score(is_fraud[IS_TEST], risks) > 0.95
    assert risks.mean() == pytest.approx(is_fraud[IS_TEST].mean(), abs=0.03)


@pytest.mark.parametrize(("route", "kind"), [("hops", LinearRoute), ("trees", TreeRoute)])
def test_a_sample_of_the_labels_keeps_the_rare_class_and_its_odds(route, kind):
    is_fraud = np.random.default_rng(0).random(NODES) < 0.12
    with mock.patch.object(kind, "most_rows", 60):
        result, table = label(labelled_graph(is_fraud.astype(int)), route=route)
    assert result["labels"]["fitted"] == 60
    assert table["probability_1"][IS_TEST].mean() == pytest.approx(0.12, abs=0.05)
    folds = Folds.of(Graph.open(Path("graph")), None, 0, 1 << 30)
    rare = is_fraud[SPLITS == "train"].sum()
    assert np.bincount(sample_of(folds.target, folds.train, 60)[0].values).tolist() == [
        60 - rare,
        rare,
    ]


def test_scores_that_tell_nothing_are_calibrated_to_the_classes_shares():
    rng, target = np.random.default_rng(0), Target("classes", ["sound", "fraud"])
    train, valid = (rng.random((2, 20_000)) < 0.02).astype(int)
    judge, truth = Judge.of(target, None, train, valid), np.eye(2)[valid]
    noise = judge.usual + rng.normal(size=truth.shape)
    assert target.expected(judge.verdict(noise, valid).calibration(noise))[:, 1].max() < 0.04
    # These are the true log-odds, three times too sure.
    sure = judge.usual + 3 * (truth + rng.normal(size=truth.shape))
    assert judge.verdict(sure, valid).calibration.sharpness == pytest.approx(1 / 3, rel=0.1)


def test_self_training_takes_the_surer_guesses_of_each_class():
    scores = np.column_stack([np.zeros(30), [*range(1, 21), *range(-10, 0)]])
    both = with_guesses(Known(np.array([30, 31]), np.array([0, 1])), np.arange(30), scores)
    assert both.nodes.tolist() == [*range(4, 28), *[30] * 4, *[31] * 4]
    assert both.values.tolist() == [1] * 16 + [0] * 8 + [0] * 4 + [1] * 4


def test_features_that_have_learnt_the_validation_labels_are_refused():
    label(labelled_graph(), route="hops")
    for splits, is_refused in ((SPLITS, False), (None, True)):
        flags = {"features": "m", "labels": write_labels(CLASSES, splits), "undirected": True}
        gemb("partition", "edges.tsv", out="g", **flags)
        code, _, err = call("label", "g", route="hops", out="second")
        assert (code == 2 and "have learnt" in err) if is_refused else code == 0


def test_another_commands_model_is_not_taken_for_its_own():
    label(labelled_graph(), route="hops")
    assert not gemb("train-embeddings", "graph", model="spectral", out="m")["reused"]
    assert not label(route="hops")[0]["reused"]


@pytest.mark.parametrize("splits", WITH_AND_WITHOUT_VALID)
def test_numbers(splits):
    amounts = 3e12 + 1000.5 * CLASSES + NUMBERS % 7
    result, table = label(labelled_graph(amounts, dense_features(), splits))
    errors, scores = (table["prediction"] - amounts)[IS_TEST], gemb("evaluate", "m")
    assert (result["metric"], list(table)) == ("r2", ["prediction"]) and scores["r2"] > 0.9
    assert scores["rmse"] == pytest.approx(np.square(errors).mean() ** 0.5)


def test_ratings_are_classes_unless_they_are_called_numbers():
    labelled_graph(CLASSES + 1)
    assert label(route="hops")[0]["classes"] == ["1", "2", "3"]
    assert label(route="hops", numbers=True, metric="rmse")[0]["valid_rmse"] < 0.3


@pytest.mark.parametrize("splits", WITH_AND_WITHOUT_VALID)
def test_several_labels_a_node(splits):
    lists = [[["x"], ["x", "y"], ["y", "z"]][each] for each in CLASSES]
    result, table = label(labelled_graph(lists, splits=splits))
    right = [sorted(found) == true for found, true in zip(table["prediction"], lists, strict=True)]
    assert result["task"] == "lists" and np.mean(right) > 0.9
    assert gemb("evaluate", "m")["micro_f1"] > 0.95


@pytest.mark.parametrize("told_by", ["direction", "relation"])
def test_a_class_that_only_the_kind_of_edge_tells(told_by):
    """Each node has about as many neighbours of either class."""
    rng, classes = np.random.default_rng(0), NUMBERS // 4 % 2
    heads, tails = rng.integers(NODES, size=(2, 2400))
    if told_by == "direction":
        ends = np.where(classes[heads] > classes[tails], [tails, heads], [heads, tails])
        edges = [(NAMES[head], NAMES[tail]) for head, tail in ends.T]
    else:
        edges = [(NAMES[h], f"r{classes[h]}", NAMES[t]) for h, t in zip(heads, tails, strict=True)]
    label(labelled_graph(classes, edges=edges), route="hops")
    assert gemb("evaluate", "m")["auc"] > 0.95


def test_users_are_labelled_through_their_items():
    items = 20 * CLASSES[:, None] + np.random.default_rng(0).integers(24, size=(NODES, 4))
    pairs = [(name, item) for name, own in zip(NAMES, items, strict=True) for item in own]
    gemb("label", labelled_graph(edges=pairs, bipartite=True), out="m")
    assert gemb("evaluate", "m")["accuracy"] > 0.9
    gemb("embed", "m", edges=write_edges("new.tsv", [("new", 30), ("new", 31)]), to="new.csv")
    assert pd.read_csv("new.csv")["prediction"].tolist() == [1]


@pytest.mark.parametrize(
    "route",
    [
        "directions",
        "trees",
        "sage",
        *(pytest.param(each, marks=pytest.mark.slow) for each in ("spread", "spectral", "hops")),
    ],
)
def test_embed_gives_tomorrows_nodes_what_a_graph_with_them_would(route):
    rows, is_new = sparse_features(), NUMBERS % 40 == 3
    labelled_graph(features=rows, out="tomorrow")
    new, edges = set(np.array(NAMES)[is_new]), plain_edges()
    write_edges("old.tsv", [each for each in edges if new.isdisjoint(each)])
    write_edges("new.tsv", [each for each in edges if not new.isdisjoint(each)])
    for name, own in (("old", ~is_new), ("new", is_new)):
        write_features(rows[own], f"{name}.parquet", np.array(NAMES)[own])
    flags = {"features": "old.parquet", "labels": "labels.parquet", "undirected": True}
    gemb("partition", "old.tsv", out="today", **flags)
    gemb("label", "today", route=route, out="m", to="own.parquet")

    def embedded(**flags):
        gemb("embed", "m", to="x.parquet", **flags)
        return pd.read_parquet("x.parquet").set_index("node")

    own = pd.read_parquet("own.parquet").set_index("node")
    np.testing.assert_allclose(chances(embedded(graph="today")), chances(own), atol=2e-3)
    for memory in ("1G", "128K"):
        added = embedded(edges="new.tsv", features="new.parquet", memory=memory)
        assert set(added.index) == new
        together = embedded(graph="tomorrow").loc[added.index]
        np.testing.assert_allclose(chances(added), chances(together), atol=1e-3)
    truth = CLASSES[[NAMES.index(name) for name in added.index]]
    assert (added["prediction"].astype(int) == truth).mean() >= 0.9


def test_little_memory_threads_and_ranks_change_only_the_rounding():
    labelled_graph(NUMBERS // 10 % 2, dense_features())
    flags = {"route": "spread,hops", "metric": "log_loss", "force": True}
    result, table = label(**flags)
    small, on_disk = label(memory="128K", threads=2, **flags)
    assert result["in_memory"] and not small["in_memory"]
    np.testing.assert_allclose(chances(on_disk), chances(table), atol=0.01)
    process = start("label", "graph", workers=2, out="r", to="ranks.parquet", json=True, **flags)
    out, err = process.communicate(timeout=120)
    assert process.returncode == 0 and json.loads(out)["route"] == result["route"], err
    np.testing.assert_allclose(chances(by_node("ranks.parquet")), chances(table), atol=0.01)


def test_a_stopped_run_keeps_its_trials():
    labelled_graph(features=dense_features())
    label(out="whole")
    with mock.patch.object(Search, "run", lambda *_: signal.raise_signal(signal.SIGTERM)):
        refusal("label", "graph", out="m", threads=1, code=143)
    files = {path: path.stat().st_mtime_ns for path in Path("m/.trials").glob("*/vectors-*")}
    run = Search.run

    def checked(*arguments):
        assert {path: path.stat().st_mtime_ns for path in files} == files
        return run(*arguments)

    with mock.patch.object(Search, "run", checked):
        label()
    assert len(files) == 2 and checksums("m") == checksums("whole")


def test_bad_input_gets_one_line_that_says_what_to_do(shared):
    def said(graph, **flags):
        return refusal("label", graph, out="m", **flags)

    assert "--labels" in said(shared / "graph1")
    assert "second class" in said(labelled_graph(["a"] * NODES))
    assert "'odd'" in said(labelled_graph(["odd", *map(str, CLASSES[1:])]))
    assert "split `train`" in said(labelled_graph(splits=["test"] * NODES))
    assert "'none'" in said(labelled_graph(["none", *map(str, NUMBERS[1:] / 8)]), numbers=True)
    graph = labelled_graph()
    assert "accuracy" in said(graph, metric="auc") and "spread" in said(graph, route="best")
    assert "--features" in said(graph, route="sage") and ".csv" in said(graph, to="x.png")
    assert not Path("m/manifest.json").exists()
    write_edges("y.tsv", [("node", "label"), ("nobody", "a"), ("none", "b")])
    assert "labels no node" in refusal("partition", "edges.tsv", labels="y.tsv", out="g")


def test_a_long_tail_of_classes_is_served_and_named():
    labels = [f"c{number // 20}" for number in NUMBERS[:-2]] + ["last", "c0"]
    code, out, err = call("label", labelled_graph(labels), route="hops", out="m", json=True)
    assert code == 0 and json.loads(out)["classes_of_one_node"] == ["last"] and "merge" in err
