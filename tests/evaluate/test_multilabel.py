"""`--multilabel`, against one logistic regression a label by scikit-learn."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn import metrics
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from stages.core.scores.label_metrics import measure_labels
from tests.fitting import forget_rows, frame, weights_of
from tests.support import gemb, named_vectors, refusal


def tagged(rows=400, labels=5, x=None):
    """Some labels are rare, and some rows have none."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 6)).round(2) if x is None else x
    scores = x / x.std() @ rng.normal(size=(x.shape[1], labels)) / 2 - np.arange(labels) * 0.7
    return x, scores + rng.logistic(size=scores.shape) > 0


def lists_of(truth):
    return [np.flatnonzero(row).tolist() for row in truth]


def reference(x, truth):
    solver = LogisticRegression(solver="newton-cholesky", tol=1e-12)
    return OneVsRestClassifier(solver).fit(x, truth)


def top_labels(probabilities, truth):
    """As many as each row truly has. Of tied labels, the earlier wins."""
    chosen = np.zeros_like(truth)
    for row, own, count in zip(chosen, probabilities, truth.sum(axis=1), strict=True):
        row[sorted(range(len(own)), key=lambda label: (-own[label], label))[:count]] = True
    return chosen


def assert_metrics(result, probabilities, truth):
    likely = np.zeros_like(truth)
    likely[:, : probabilities.shape[1]] = probabilities > 0.5
    expected = {
        "micro_f1": metrics.f1_score(truth, likely, average="micro"),
        "macro_f1": metrics.f1_score(truth, likely, average="macro"),
        "micro_f1_top": metrics.f1_score(truth, top_labels(probabilities, truth), average="micro"),
    }
    assert {key: result[key] for key in expected} == pytest.approx(expected)


def write(form, x, truth):
    if form == "libsvm":
        dump_svmlight_file(x, truth, "a.svm", multilabel=True)
        return "a.svm"
    table = frame(x, lists_of(truth))
    if form == "lists":
        table.to_parquet("a.parquet")
        return "a.parquet"
    # Nodes may share a name, if their features tell them apart.
    table = table.assign(node=np.arange(len(x)) // 2).explode("label")
    table.sample(frac=1, random_state=0).to_csv("a.csv", index=False)
    return "a.csv"


@pytest.mark.parametrize(
    ("form", "flags"),
    [
        ("lists", {}),
        ("libsvm", {"method": "dave"}),
        ("rows", {"batch_fraction": 0.2}),
        pytest.param("rows", {"workers": 2}, marks=pytest.mark.slow),
    ],
)
def test_each_form_gives_scikit_learns_fit_and_scores(form, flags):
    x, truth = tagged()
    data, model = write(form, x, truth), reference(x, truth)
    result = gemb("optimize-qn", data, multilabel=True, out="fit", **flags)
    assert (result["rows"], result["classes"], result["warnings"]) == (400, 5, [])
    expected = np.concatenate([each.coef_ for each in model.estimators_]).T
    np.testing.assert_allclose(weights_of("fit")[0], expected, atol=1e-4)
    forget_rows("fit")
    result, probabilities = gemb("evaluate", "fit", data=data), model.predict_proba(x)
    assert_metrics(result, probabilities, truth)
    loss = 5 * metrics.log_loss(truth.ravel(), probabilities.ravel())
    assert result["log_loss"] == pytest.approx(loss, rel=1e-5)


def test_ties_repeats_and_unknown_labels():
    rng = np.random.default_rng(0)
    probabilities = rng.choice([0.25, 0.5, 0.75], size=(300, 4))
    truth = rng.random((300, 6)) < 0.4
    lists = pa.array([[str(each) for each in 2 * row] for row in lists_of(truth)])
    blocks = [(np.log(probabilities[own]), lists[own]) for own in (slice(100), slice(100, None))]
    result = measure_labels(blocks, list("0123"), "labels")
    assert_metrics(result, probabilities, truth)
    assert result["labels_of_unknown_classes"] == truth[:, 4:].sum()


def test_gossip_comes_near_the_optimum():
    data = write("lists", *tagged(rows=8000))
    best = gemb("optimize-qn", data, multilabel=True, out="best")["objective"]
    assert best < gemb("gossip-avg", data, multilabel=True, out="fit")["objective"] < 1.01 * best


def test_a_model_with_a_row_for_each_label_or_with_lists(shared):
    model, vectors = shared / "model6", named_vectors(shared / "model6")
    x, truth = tagged(x=np.array(list(vectors.values()), float))
    table = pd.DataFrame({"node": list(vectors), "label": lists_of(truth)})
    some = truth.any(axis=1)
    table[some].to_parquet("lists.parquet")
    table.explode("label").sample(frac=1, random_state=0).to_csv("rows.csv", index=False)
    for labels in ("lists.parquet", "rows.csv"):
        assert "--multilabel" in refusal("optimize-qn", model, labels=labels, out="fit")
        gemb("optimize-qn", model, labels=labels, multilabel=True, holdout=0.3, out="fit")
        gemb("predict", "fit", data=model, labels=labels, to="out.parquet")
        test = table["node"].isin(pd.read_parquet("out.parquet")["node"]).to_numpy()
        expected = reference(x[some & ~test], truth[some & ~test]).predict_proba(x[test])
        result = gemb("evaluate", "fit", data=model, labels=labels)
        assert (result["rows"], result["warnings"]) == (test.sum(), [])
        assert_metrics(result, expected, truth[test])
    table.to_parquet("lists.parquet")
    flags = {"labels": "lists.parquet", "multilabel": True, "out": "fit"}
    assert gemb("optimize-qn", model, **flags)["rows"] == 200


def test_predictions_are_the_labels_above_a_half():
    x, truth = tagged()
    gemb("optimize-qn", write("lists", x, truth), multilabel=True, out="fit")
    probabilities = reference(x, truth).predict_proba(x)
    expected = [[each for each in np.argsort(-row) if row[each] > 0.5] for row in probabilities]
    gemb("predict", "fit", data="a.parquet", to="out.parquet")
    found = pd.read_parquet("out.parquet")
    assert list(map(list, found["prediction"])) == expected and [] in expected
    np.testing.assert_allclose(np.stack(found["probabilities"]), probabilities, atol=1e-5)
    gemb("predict", "fit", data="a.parquet", to="out.tsv")
    rows = pd.read_csv("out.tsv", sep="\t").groupby("row")["prediction"]
    assert [own.dropna().tolist() for _, own in rows] == expected


def test_lists_need_multilabel_and_may_be_text():
    x, truth = tagged(rows=40)
    for form in ("lists", "libsvm"):
        assert "--multilabel" in refusal("optimize-qn", write(form, x, truth), out="fit")
    frame(x, lists_of(truth)).to_csv("a.csv", index=False)
    assert "--multilabel" in refusal("optimize-qn", "a.csv", out="fit")
    assert gemb("optimize-qn", "a.csv", multilabel=True, out="fit")["classes"] == truth.shape[1]
    Path("a.csv").write_text("x,label\n1,a|b\n2,a\n3,b\n")
    assert gemb("optimize-qn", "a.csv", multilabel=True, out="fit")["classes"] == 2
    assert "--loss" in refusal("gossip-avg", "a.csv", multilabel=True, loss="squared", out="fit")
