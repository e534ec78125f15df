from pathlib import Path

import pandas as pd

from tests.support import gemb, node_names, refusal


def test_the_rows_of_a_table_that_have_no_label():
    Path("a.csv").write_text("x,label\n1,up\n-1,down\n2,up\n-2,down\n")
    gemb("optimize-qn", "a.csv", out="fit")
    Path("b.csv").write_text("x,label\n1,up\n-3,\n2,up\n3,\n")
    gemb("predict", "fit", data="b.csv", unlabelled=True, to="out.parquet")
    table = pd.read_parquet("out.parquet")
    assert table[["row", "prediction"]].to_numpy().tolist() == [[1, "down"], [3, "up"]]
    flags = {"unlabelled": True, "to": "none.csv"}
    assert "every one has a label" in refusal("predict", "fit", data="a.csv", **flags)
    Path("c.svm").write_text("1 1:1\n")
    assert "drop --unlabelled" in refusal("predict", "fit", data="c.svm", **flags)


def test_the_nodes_that_a_network_had_no_label_for(attributed):
    gemb("train-embeddings", attributed / "classes", model="sage", dim=8, epochs=1, out="model")
    gemb("predict", "model", classes=True, unlabelled=True, to="out.parquet")
    labelled = set(pd.read_csv(attributed / "labels.csv")["node"])
    others = [name for name in node_names("model") if name not in labelled]
    assert others and pd.read_parquet("out.parquet")["node"].tolist() == others
