"""`evaluate` and `predict` on a FIT, and the forms that DATA takes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from tests.fitting import (
    classification,
    forget_rows,
    frame,
    weights_of,
    write_libsvm,
    write_parquet,
)
from tests.support import gemb, named_vectors, refusal


def reference(x, y):
    return LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(x, y)


@pytest.mark.parametrize(
    "classes", [["no", "=yes"], [10, 2, -1], [False, True], ["007", "7", "é a", "NA"]]
)
def test_metrics_and_predictions_match_scikit_learn(classes):
    x, y = classification(classes=len(classes))
    x, labels = x.round(), np.array(classes)[y]
    gemb("optimize-qn", write_parquet("train.pq", x[::2], labels[::2]), out="fit")
    model, x, labels = reference(x[::2], labels[::2]), x[1::2], labels[1::2]
    result = gemb("evaluate", "fit", data=write_parquet("test.pq", x, labels))
    probabilities, guesses = model.predict_proba(x), model.predict(x)
    assert result["accuracy"] == metrics.accuracy_score(labels, guesses)
    assert result["macro_f1"] == pytest.approx(metrics.f1_score(labels, guesses, average="macro"))
    assert result["log_loss"] == pytest.approx(metrics.log_loss(labels, probabilities), rel=1e-5)
    by_class = metrics.precision_recall_fscore_support(labels, guesses)
    expected = dict(zip(map(str, model.classes_), np.transpose(by_class).tolist(), strict=True))
    assert {
        row["class"].lower(): [row[key] for key in ("precision", "recall", "f1", "rows")]
        for row in result["per_class"]
    } == {name.lower(): pytest.approx(row) for name, row in expected.items()}
    assert result["commonest_class"]["accuracy"] == by_class[3].max() / len(labels)
    if len(classes) == 2:
        assert result["auc"] == pytest.approx(metrics.roc_auc_score(labels, probabilities[:, 1]))

    frame(x, labels).drop(columns="label").iloc[:, ::-1].to_csv("new.csv", sep=";")
    order = gemb("predict", "fit", data="new.csv", to="out.parquet")["classes"]
    found = pd.read_parquet("out.parquet")
    assert found["prediction"].tolist() == guesses.tolist() and found["row"][2] == 2
    columns = [model.classes_.tolist().index(label) for label in order]
    np.testing.assert_allclose(
        np.stack(found["probabilities"]), probabilities[:, columns], atol=1e-5
    )


def test_regression_metrics_and_the_gate():
    x = classification(rows=70_000, width=2)[0]
    y = 1e6 + x[:, 0] + np.random.default_rng(1).normal(size=len(x))
    gemb("optimize-qn", write_parquet("a.pq", x, y), loss="squared", out="fit")
    gemb("predict", "fit", data="a.pq", to="out.tsv")
    guesses = pd.read_csv("out.tsv", sep="\t")["prediction"]
    forget_rows("fit")
    result = gemb("evaluate", "fit", data="a.pq", min="r2=0.1", out="report")
    assert result["rmse"] == pytest.approx(metrics.root_mean_squared_error(y, guesses))
    assert result["r2"] == pytest.approx(metrics.r2_score(y, guesses))
    assert gemb("evaluate", "fit", data="a.pq", out="report")["reused"]
    assert "below" in refusal("evaluate", "fit", data="a.pq", min="r2=0.99", code=3)
    assert "no such metric" in refusal("evaluate", "fit", data="a.pq", min="mrr=0.1")


def test_a_test_file_may_have_fewer_or_more_columns():
    x, y = classification(density=0.5)
    signs = np.where(y, "+1", "-1")
    gemb("optimize-qn", write_libsvm("train", x, signs), out="fit")
    forget_rows("fit")
    full = gemb("evaluate", "fit", data=write_libsvm("test", x, 2 * y - 1.0))
    wider = gemb("evaluate", "fit", data=write_libsvm("test", np.hstack([x, x]), signs))
    assert wider["log_loss"] == full["log_loss"] and wider["ignored_values"] == np.count_nonzero(x)
    gemb("predict", "fit", data=write_libsvm("test", x[:, :3], [""] * len(x)), to="out.parquet")
    weights, intercept = weights_of("fit")
    scores = (x[:, :3] @ weights[:3, 0] + intercept)[x[:, :3].any(axis=1)]
    found = pd.read_parquet("out.parquet")["prediction"]
    assert found.tolist() == np.where(scores > 0, "+1", "-1").tolist()
    assert "index 0" in refusal("evaluate", "fit", data=write_libsvm("test", x, signs, first=0))
    assert "spell the labels" in refusal("evaluate", "fit", data=write_libsvm("test", x, y))


def test_a_model_with_labels_uses_their_split(shared):
    model, vectors = shared / "model6", named_vectors(shared / "model6")
    table = pd.DataFrame({"node": list(vectors)})
    numbers = table["node"].str[1:].astype(int)
    table["label"] = "c" + (numbers // 10 % 3).astype(str)
    table["split"] = np.array(["train", "Train", "test", "valid", "unused"])[numbers % 5]
    table.to_csv("labels.csv", index=False)
    with Path("labels.csv").open("a") as file:
        file.write("ghost,c0,train\n")
    result = gemb("optimize-qn", model, labels="labels.csv", workers=2, out="fit")
    assert (result["rows"], result["unknown_nodes"]) == (80, 1)
    train, test = (table[table["split"].str.lower() == name] for name in ("train", "test"))
    x_train, x_test = (
        np.array([vectors[n] for n in each["node"]], float) for each in (train, test)
    )
    expected = reference(x_train, train["label"])
    result = gemb("evaluate", "fit", data=model, labels="labels.csv")
    assert (result["split"], result["rows"]) == ("test", 40)
    assert result["accuracy"] == expected.score(x_test, test["label"])
    gemb("predict", "fit", data=model, labels="labels.csv", to="out.parquet")
    found = pd.read_parquet("out.parquet").set_index("node")["prediction"]
    assert found[test["node"]].tolist() == expected.predict(x_test).tolist() and len(found) == 40
    assert gemb("predict", "fit", data=model, to="out.csv")["rows"] == 200
    assert "other vectors" in refusal(
        "evaluate", "fit", data=shared / "model1", labels="labels.csv"
    )
    assert "--labels" in refusal("optimize-qn", model, out="other")


def test_a_table_as_people_save_it():
    x, y = classification(rows=40, width=3)
    gemb("optimize-qn", write_parquet("a.pq", x, y), out="clean")
    table = frame(x, y).rename(columns=str.upper).assign(ID=range(40))
    Path("a.txt").write_text("Survey of 2026\n\n" + table.to_csv(sep=";") + ";;;;;\n")
    assert "ID" in gemb("optimize-qn", "a.txt", out="saved")["unused_columns"]
    pd.DataFrame({"label": y, "features": list(x)}).to_parquet("lists.parquet")
    gemb("optimize-qn", "lists.parquet", out="lists")
    for fit in ("saved", "lists"):
        np.testing.assert_allclose(weights_of(fit)[0], weights_of("clean")[0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,label\n1,2,x\n3,,y\n", "a.csv, line 3: "),
        ("a,b,label\n1,2,x\n3,inf,y\n", "a.csv, line 3: "),
        ("a,b,label\n1,red,x\n3,4,y\n", "a.csv, line 2: "),
        ("a,b,label\n1,2,x\n3,4,x\n", "two classes"),
        ("a,b,target\n1,2,x\n3,4,y\n", "`label`"),
        ("label\nx\ny\n", "no features"),
        ("a,label,split\n1,x,test\n2,y,test\n", "no rows to train on"),
    ],
)
def test_a_bad_table_is_one_line(text, message):
    Path("a.csv").write_text(text)
    assert message in refusal("optimize-qn", "a.csv", out="fit")


def test_classes_that_differ_in_case_are_refused():
    Path("a.csv").write_text("a,label\n1,yes\n2,Yes\n3,no\n")
    assert "'Yes' and 'yes' would be two" in refusal("optimize-qn", "a.csv", out="fit")


def test_flags_of_the_other_kind_are_refused(shared):
    gemb("optimize-qn", write_libsvm("a", *classification()), out="fit")
    assert "--data" in refusal("evaluate", "fit", graph=shared / "graph1")
    assert "not fit" in refusal("evaluate", shared / "model1", data="a")
    assert "--near" in refusal("predict", "fit", data="a", near="n1", to="x.csv")
    assert "--to" in refusal("predict", "fit", data="a")
    assert "8" in refusal("evaluate", "fit", data=write_parquet("b.pq", *classification(width=3)))


@pytest.mark.parametrize("write", [write_libsvm, write_parquet])
def test_unit_rows_are_fitted_and_scored(write):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 4)) * rng.lognormal(size=(200, 1))
    x[7], y = 0, (x[:, 0] + rng.normal(size=200) > 0).astype(int)
    gemb("optimize-qn", data := write("rows", x, y), unit=True, out="fit")
    gemb("predict", "fit", data=data, to="out.parquet")
    found = np.stack(pd.read_parquet("out.parquet")["probabilities"])
    assert found == pytest.approx(reference(normalize(x), y).predict_proba(normalize(x)), abs=1e-4)


def test_classes_that_differ_only_in_unicode_form_are_refused():
    Path("a.csv").write_text("x,label\n1,caf\u00e9s\n2,cafe\u0301s\n3,shops\n")
    assert "two classes" in refusal("optimize-qn", "a.csv", out="fit")
