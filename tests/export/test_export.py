import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gensim.models import KeyedVectors

from tests.support import (
    exported_vectors,
    file_of,
    gemb,
    node_names,
    refusal,
    reseal,
    write_edges,
)

NAMES = ["a, b", 'say "hi"', '"open', "=1+1", "007", "NA", "é ü", "50%20", "50"]


@pytest.fixture
def model():
    edges = write_edges("e.tsv", [(name, "sees", "007") for name in NAMES])
    test = write_edges("t.tsv", [("NA", "sees", "unseen")])
    gemb("partition", edges, test=test, columns="head,relation,tail", partitions=3, out="graph")
    gemb("train-embeddings", "graph", dim=6, epochs=2, out="model")
    assert sorted(node_names("model")) == sorted([*NAMES, "unseen"])
    return "model"


def read_tsv(path):
    return [line.split("\t") for line in Path(path).read_text().splitlines()]


def test_parquet(model):
    assert gemb("export", model, to="v.parquet")["untrained_nodes"] == 1
    kind = pq.read_schema("v.parquet").field("embedding").type
    assert (kind.list_size, kind.value_type) == (6, pa.float32())
    table = pd.read_parquet("v.parquet")
    assert table["node"].tolist() == node_names(model)
    assert np.array_equal(np.stack(table["embedding"]), exported_vectors(model))
    assert table["node"][~table["trained"]].tolist() == ["unseen"]


def test_npy_with_its_names(model):
    assert gemb("export", model, to="v.npy")["files"] == ["v.npy", "v.names.tsv"]
    assert np.array_equal(np.load("v.npy"), exported_vectors(model))
    expected = [[name, str(name != "unseen").lower()] for name in node_names(model)]
    assert read_tsv("v.names.tsv") == [["node", "trained"], *expected]


def test_tsv_restores_every_bit(model):
    gemb("export", model, to="v.tsv")
    rows = read_tsv("v.tsv")
    assert [row[0] for row in rows] == node_names(model)
    assert np.array_equal(np.float32([row[1:] for row in rows]), exported_vectors(model))
    assert read_tsv("v.untrained.tsv")[1:] == [["unseen", "false"]]


def test_gensim_loads_word2vec_text(model):
    gemb("export", model, to="v.vec")
    loaded = KeyedVectors.load_word2vec_format("v.vec")
    assert [
        word.replace("%20", " ").replace("%25", "%") for word in loaded.index_to_key
    ] == node_names(model)
    assert np.array_equal(loaded.vectors, exported_vectors(model))


def test_predict_keeps_names_as_text(model):
    expected = [row["node"] for row in gemb("predict", model, near="a, b")["results"]]
    assert sorted(expected) == sorted(NAMES[1:])
    for name in ("p.parquet", "p.tsv", "p.csv"):
        gemb("predict", model, near="a, b", to=name)
    assert pd.read_parquet("p.parquet")["node"].tolist() == expected
    header, *rows = read_tsv("p.tsv")
    assert [row[header.index("node")] for row in rows] == expected
    cells = [row["node"] for row in csv.DictReader(Path("p.csv").read_text().splitlines())]
    assert cells == ["'" * name.startswith("=") + name for name in expected]


def test_relations(shared):
    stored = np.load(file_of(shared / "model1", "relation-vectors"))
    gemb("export", shared / "model1", relations=True, to="r.parquet")
    table = pd.read_parquet("r.parquet")
    assert table["relation"].tolist() == ["r0", "r1", "r2"]
    assert np.array_equal(np.stack(table["embedding"]), stored[:3])
    gemb("export", shared / "model1", relations=True, reverse=True, to="r.npy")
    assert np.array_equal(np.load("r.npy"), stored[3:])


def test_bipartite_exports_tell_the_sides_apart():
    gemb("partition", write_edges("e.tsv", [(7, 7)]), bipartite=True, out="graph")
    gemb("train-embeddings", "graph", epochs=1, out="model")
    for name in ("v.parquet", "v.tsv", "v.vec"):
        gemb("export", "model", to=name)
    assert pd.read_parquet("v.parquet")["side"].tolist() == ["head", "tail"]
    assert [row[:2] for row in read_tsv("v.tsv")] == [["7", "head"], ["7", "tail"]]
    assert KeyedVectors.load_word2vec_format("v.vec").index_to_key == ["head:7", "tail:7"]
    assert "no relation vectors" in refusal("export", "model", relations=True, to="r.npy")


def test_a_failed_export_leaves_the_old_file(model):
    Path("v.tsv").write_text("old")
    path = file_of(model, "vectors-0-002")
    np.save(path, np.load(path) * np.nan)
    reseal(model)
    assert "NaN" in refusal("export", model, to="v.tsv")
    assert Path("v.tsv").read_text() == "old" and not list(Path().glob(".*draft"))
    assert ".parquet" in refusal("export", model, to="v.xlsx")


@pytest.mark.parametrize(
    ("main", "other"), [("v.npy", "v.names.tsv"), ("v.vec", "v.untrained.tsv")]
)
def test_no_moment_of_an_export_pairs_new_with_old(model, shared, monkeypatch, main, other):
    def pair():
        return tuple(Path(name).exists() and Path(name).read_bytes() for name in (main, other))

    def watched(action):
        def act(*words, **flags):
            action(*words, **flags)
            seen.add(pair())

        return act

    seen, whole = set(), set()
    monkeypatch.setattr(Path, "replace", watched(Path.replace))
    monkeypatch.setattr(Path, "unlink", watched(Path.unlink))
    for source in (model, shared / "model1", model):
        files = gemb("export", source, to=main)["files"]
        assert Path(other).exists() == (other in files)
        whole.add(pair())
    assert len(whole) == 2 and {each for each in seen if each[0]} == whole


def test_a_rotation_is_exported_as_its_angles(shared):
    gemb("train-embeddings", shared / "graph1", model="rotate", dim=8, epochs=0, out="model")
    assert gemb("export", "model", relations=True, to="r.npy")["dim"] == 4
    assert np.array_equal(np.load("r.npy"), np.load(file_of("model", "relation-vectors"))[:3])
