"""Lists of labels, `--holdout-labels`, and features that stay sparse."""

import numpy as np
import pandas as pd
import pytest

from stages.core.graph.target import Target
from tests.labelled import (
    CLASSES,
    NAMES,
    NODES,
    dense_features,
    labelled_graph,
    plain_edges,
    sparse_features,
    write_features,
)
from tests.support import file_of, gemb, manifest, node_names, refusal, stored_features, write_edges


def labels_of(graph):
    return pd.read_parquet(file_of(graph, "labels")).set_index("node").loc[NAMES]


def test_a_holdout_of_labels_follows_the_names_alone():
    splits = labels_of(labelled_graph(splits=None, holdout_labels=0.2))["split"]
    assert splits.value_counts().to_dict() == manifest("graph")["summary"]["labels"]["splits"]
    assert all(0.14 < (splits == name).mean() < 0.26 for name in ("valid", "test"))
    other = labelled_graph(CLASSES[::-1] % 2, splits=None, holdout_labels=0.2, out="other")
    assert labels_of(other)["split"].equals(splits)
    labelled_graph(holdout_labels=0.2, out="own")
    assert (labels_of("own")["split"] == "test").sum() == NODES // 4


def test_a_row_for_each_label_is_a_list_unless_it_looks_like_a_slip():
    edges, rows = write_edges("e.tsv", plain_edges()), [("node", "label")]
    rows += [(name, "a") for name in NAMES]
    words = "partition", edges, "--labels=y.tsv", "--out=g"
    write_edges("y.tsv", [*rows, ("n7", "a")])
    assert "multilabel" not in gemb(*words)["labels"] and set(labels_of("g")["label"]) == {"a"}
    write_edges("y.tsv", [*rows, ("n7", "b")])
    assert "'n7' twice" in refusal(*words) and "--multilabel" in refusal(*words)
    gemb(*words, multilabel=True)
    assert list(labels_of("g")["label"]["n7"]) == ["a", "b"]
    write_edges("y.tsv", rows + [(name, "b") for name in NAMES[:50]])
    assert gemb(*words)["labels"]["nodes"] == NODES and manifest("g")["format_version"] == 3
    assert labels_of("g")["label"].map(len).tolist() == [2] * 50 + [1] * (NODES - 50)


@pytest.mark.parametrize("beside", [False, True])
def test_wide_features_that_are_mostly_zero_stay_sparse(beside):
    rows, flags = sparse_features(), ["--features=features.parquet"]
    rows[5], rows[9, 599] = 0, -2.5
    write_features(rows[3:], names=NAMES[3:])
    rows[:3] = 0
    if beside:
        flags.append(f"--features={write_features(dense_features(), 'dense.parquet')}")
        rows = np.hstack([rows, dense_features()])
    made = gemb("partition", write_edges("e.tsv", plain_edges()), *flags, memory="1M", out="g")
    assert made["features"]["nodes"] == NODES - 3 * (not beside)
    order = [NAMES.index(name) for name in node_names("g")]
    assert np.array_equal(stored_features("g"), rows[order])
    assert len(np.load(file_of("g", "feature-values"))) == np.count_nonzero(rows)


def test_a_sparse_row_that_comes_twice_is_refused():
    write_features(sparse_features(), names=[*NAMES[:-1], "n8"])
    edges = write_edges("e.tsv", plain_edges())
    assert "'n8' twice" in refusal("partition", edges, features="features.parquet", out="g")


@pytest.mark.parametrize("marks", [",.", ".,", " ,"])
def test_amounts_with_thousands_marks_are_numbers_and_a_slip_among_them_is_named(marks):
    amounts = 1000.5 + 37.25 * np.arange(NODES)
    texts = [f"{each:,}".translate(str.maketrans(",.", marks)) for each in amounts]
    target = Target.of_training(file_of(labelled_graph(texts, splits=None), "labels"), "graph")
    assert (target.kind, target.mean) == ("numbers", pytest.approx(amounts.mean()))
    assert "'n/a'" in refusal("label", labelled_graph(["n/a", *texts[1:]]), out="m")
