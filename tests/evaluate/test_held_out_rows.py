"""Which rows are fitted and which are scored, and how a LIBSVM file numbers its features."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.fitting import classification, forget_rows, frame, optimum, write_libsvm, write_parquet
from tests.support import gemb, manifest, node_names, refusal


def warnings_of(*words, **flags):
    return " ".join(gemb(*words, **flags)["warnings"])


@pytest.mark.parametrize("form", ["svm", "csv", "parquet"])
def test_the_holdout_is_not_fitted_and_is_what_is_scored(form):
    """Each row has a feature of its own, and the label 1: so a fit shows which rows it saw."""
    x, data = np.eye(300), f"a.{form}"
    if form == "csv":
        frame(x, [1] * 300).assign(node=range(300)).to_csv(data, index=False)
    else:
        (write_libsvm if form == "svm" else write_parquet)(data, x, [1] * 300)
    flags = {"loss": "squared", "no_intercept": True, "holdout": 0.3}
    fitted = gemb("optimize-qn", data, out="fit", **flags)
    shutil.copy(data, f"copy.{form}")
    result = gemb("evaluate", "fit", data=f"copy.{form}")
    assert fitted["rows"] + result["rows"] == 300 and 65 < result["rows"] < 115
    assert (result["rmse"], result["split"], result["warnings"]) == (1.0, "test", [])
    assert gemb("gossip-avg", data, out="gossip", **flags)["rows"] == fitted["rows"]
    assert gemb("evaluate", "gossip", data=data)["rmse"] == 1.0
    assert gemb("optimize-qn", data, out="fit", seed=1, **flags)["objective"] != fitted["objective"]


def test_ranks_hold_out_the_same_rows_and_other_files_are_scored_whole():
    x, y = classification()
    alone = gemb("optimize-qn", write_libsvm("a.svm", x, y), holdout=0.5, out="fit")
    together = gemb("optimize-qn", "a.svm", holdout=0.5, workers=2, out="fit")
    assert together["objective"] == pytest.approx(alone["objective"], rel=1e-9)
    result = gemb("evaluate", "fit", data=write_libsvm("b.svm", *classification(seed=1)))
    assert (result["rows"], result["split"], result["warnings"]) == (600, "all", [])
    assert "`test` alone" in refusal("evaluate", "fit", data="a.svm", split="valid")
    assert "lower --holdout" in refusal("optimize-qn", "a.svm", holdout=1 - 1e-9, out="fit")


def test_scoring_the_fitted_file_is_refused():
    x, y = classification()
    gemb("optimize-qn", write_libsvm("a.svm", x, y), out="fit")
    shutil.copy("a.svm", "copy.svm")
    assert "was fitted on copy.svm" in refusal("evaluate", "fit", data="copy.svm")
    assert not warnings_of("predict", "fit", data="a.svm", to="out.csv")
    stored = manifest("fit")
    del stored["meta"]["fitted"], stored["meta"]["objective"]["multilabel"]
    Path("fit/manifest.json").write_text(json.dumps(stored))
    assert "was fitted on a.svm" in refusal("evaluate", "fit", data="a.svm")

    frame(x, y).assign(split=["train", "test"] * 300).to_csv("a.csv", index=False)
    assert "own splits" in warnings_of("optimize-qn", "a.csv", holdout=0.1, out="fit")
    result = gemb("evaluate", "fit", data="a.csv")
    assert (result["rows"], result["warnings"]) == (300, [])


def test_fitted_nodes_are_known_in_any_labels_file(shared):
    model = shared / "model6"
    table = pd.DataFrame({"node": node_names(model), "label": ["a", "b"] * 100})
    for name, rows in {"train": table[:120], "apart": table[120:], "mixed": table[110:]}.items():
        rows.to_csv(f"{name}.csv", index=False)
    gemb("optimize-qn", model, labels="train.csv", out="fit")
    assert not warnings_of("evaluate", "fit", data=model, labels="apart.csv")
    assert "on 10 of these nodes" in refusal("evaluate", "fit", data=model, labels="mixed.csv")


def uneven(seed):
    """Sparse rows, whose features are not equally common."""
    x, y = classification(width=12, seed=seed)
    return x * (np.random.default_rng(seed).random(x.shape) < [0.9, 0.1, 0.5] * 4), y


@pytest.mark.parametrize("last_is_used", [True, False])
@pytest.mark.parametrize("base", [0, 1])
def test_another_index_base_is_refused_and_the_flag_mends_it(base, last_is_used):
    gemb("optimize-qn", write_libsvm("train.svm", *uneven(0), first=base), out="fit")
    x, y = uneven(1)
    x[:, -1] *= last_is_used
    expected = gemb("evaluate", "fit", data=write_libsvm("same.svm", x, y, first=base))
    other = write_libsvm("other.svm", x, y, first=1 - base)
    assert f"--index-base {1 - base}" in refusal("evaluate", "fit", data=other)
    assert "--index-base" in refusal("predict", "fit", data=other, to="out.csv")
    assert not Path("out.csv").exists() and not expected["warnings"]
    assert gemb("evaluate", "fit", data=other, index_base=1 - base) == expected
    assert not warnings_of("predict", "fit", data=other, index_base=1 - base, to="out.csv")


def test_a_first_feature_that_is_never_used():
    x, y = uneven(0)
    gemb("optimize-qn", write_libsvm("whole.svm", x, y, first=0), out="fit")
    x[:, 0] = 0
    rare = write_libsvm("rare.svm", x, y, first=0)
    forget_rows("fit")
    assert not warnings_of("evaluate", "fit", data=rare)
    gemb("optimize-qn", rare, out="fit")
    forget_rows("fit")
    assert "one off" in warnings_of("evaluate", "fit", data=write_libsvm("one.svm", x, y))
    result = gemb("optimize-qn", rare, index_base=0, out="fit")
    assert (result["features"], result["objective"]) == (12, pytest.approx(optimum(x, y)))
    assert "--index-base 1" in refusal("evaluate", "fit", data="one.svm")
    assert "index 0" in refusal("gossip-avg", "whole.svm", index_base=1, out="other")


@pytest.mark.parametrize("form", ["parquet", "csv", "svm"])
def test_hive_folders_give_the_splits(form):
    x, y = classification()
    splits = np.array(["train", "test", "train", "valid"] * 150)
    if form == "parquet":
        table = frame(x, y).assign(split=splits, year=2026)
        table.to_parquet("data", partition_cols=["year", "split", "label"])
    for split in set(splits) if form != "parquet" else ():
        own, part = splits == split, Path(f"data/split={split}/part-0.{form}")
        part.parent.mkdir(parents=True)
        if form == "svm":
            write_libsvm(part, x[own], y[own])
        else:
            frame(x[own], y[own]).to_csv(part, index=False)
            frame(x[:0], y[:0]).to_csv(part.with_stem("part-1"), index=False)
    result = gemb("optimize-qn", "data", out="fit")
    assert (result["features"], result["warnings"]) == (8, [])
    assert result["objective"] == pytest.approx(optimum(x[::2], y[::2]))
    for split in ("test", "valid"):
        result = gemb("evaluate", "fit", data="data", split=split)
        assert (result["rows"], result["split"], result["warnings"]) == (150, split, [])


def test_a_labels_folder_has_splits_too(shared):
    table = pd.DataFrame({"node": node_names(shared / "model6"), "label": ["a", "b"] * 100})
    table["split"] = ["train"] * 150 + ["test"] * 50
    table.to_parquet("labels", partition_cols=["split"])
    assert gemb("optimize-qn", shared / "model6", labels="labels", out="fit")["rows"] == 150
    assert gemb("evaluate", "fit", data=shared / "model6", labels="labels")["rows"] == 50


def test_a_test_file_in_the_training_folder_is_its_test_split():
    Path("test").mkdir()
    write_libsvm("test/train.svm", *classification())
    assert not warnings_of("gossip-avg", "test", out="fit")
    write_libsvm("test/my_test.svm", *classification(seed=1))
    rows = len(classification()[1])
    assert gemb("gossip-avg", "test", out="fit")["rows"] == rows
    scored = gemb("evaluate", "fit", data="test")
    assert (scored["split"], scored["rows"]) == ("test", rows)
