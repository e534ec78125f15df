"""Features and labels: none is lost, and no label is taken for a feature or for a class."""

import numpy as np
import pandas as pd
import pytest

from tests.support import community_edges, file_of, gemb, node_names, refusal, write_edges

NODES = [f"n{number}" for number in range(200)]


@pytest.fixture
def people():
    write_edges("e.tsv", [edge[::2] for edge in community_edges(relations=1)])
    rng = np.random.default_rng(0)
    columns = {"age": rng.integers(18, 90, 200), "label": rng.integers(2, size=200)}
    return pd.DataFrame({"node": NODES, **columns, "height": rng.integers(150, 200, 200)})


def features(graph):
    return (
        pd.DataFrame(np.load(file_of(graph, "features")), node_names(graph)).loc[NODES].to_numpy()
    )


@pytest.mark.parametrize("labels", ["people.csv", "labels.csv"])
def test_the_label_is_no_feature(people, labels):
    people[["node", "age", "label"]].to_csv("people.csv", index=False)
    people[["node", "label"]].to_csv("labels.csv", index=False)
    gemb("partition", "e.tsv", features="people.csv", labels=labels, out="graph")
    np.testing.assert_array_equal(features("graph"), people[["age"]])


def test_files_of_features_are_joined_by_columns_or_by_rows(people):
    people[["node", "age"]].to_csv("a.csv", index=False)
    people[["node", "height"]][::-1].to_csv("b.csv", index=False)
    gemb("partition", "e.tsv", "--features=a.csv", "--features=b.csv", out="graph")
    np.testing.assert_array_equal(features("graph"), people[["age", "height"]])
    people[["node", "age"]][:70].to_csv("a.csv", index=False)
    people[["node", "age"]][70:].to_csv("b.csv", index=False)
    gemb("partition", "e.tsv", "--features=a.csv", "--features=b.csv", out="graph")
    np.testing.assert_array_equal(features("graph"), people[["age"]])


@pytest.mark.parametrize("spelling", [lambda n: f"{n / 200:.2f}", lambda n: str(1000 + 37 * n)])
def test_amounts_are_not_taken_for_classes(people, shared, spelling):
    people[["node", "age"]].to_csv("x.csv", index=False)
    write_edges("y.tsv", [(node, spelling(number)) for number, node in enumerate(NODES)])
    words = "optimize-qn", shared / "model1", "--labels=y.tsv", "--out=fit"
    assert "--loss squared" in refusal(*words)
    assert gemb(*words, loss="squared")["converged"]
    gemb("partition", "e.tsv", features="x.csv", labels="y.tsv", out="graph")
    flags = {"model": "sage", "dim": 4, "epochs": 1, "out": "model"}
    assert gemb("train-embeddings", "graph", **flags)["task"] == "numbers"
    assert gemb("train-embeddings", "graph", classes=True, **flags)["task"] == "classes"


def test_each_of_two_classes_has_its_probability(people):
    people[["node", "age"]].to_csv("x.csv", index=False)
    write_edges("y.tsv", zip(NODES, np.where(people["age"] > 50, "old", "young"), strict=True))
    gemb("partition", "e.tsv", features="x.csv", labels="y.tsv", out="graph")
    gemb("train-embeddings", "graph", model="sage", dim=8, epochs=5, out="model")
    gemb("predict", "model", classes=True, to="c.csv")
    table = pd.read_csv("c.csv")
    both = table[["probability_old", "probability_young"]]
    np.testing.assert_allclose(both.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(both.max(axis=1), table["probability"], atol=1e-5)
    assert (both.idxmax(axis=1) == "probability_" + table["prediction"]).all()
