"""A typed model's vectors, read back again, and a graph's edges."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.partition.typed import node_table, write
from tests.support import file_of, gemb, named_edges, refusal, vectors

INPUTS = {
    "nodes": ["e.tsv", "--nodes=n.tsv"],
    "edges": ["--edges=side effect:of:node=e.tsv", "--nodes=n.tsv"],
}


@pytest.mark.parametrize("kind", INPUTS)
def test_every_format_is_read_back(kind):
    write("e.tsv", "1→2 / a:b c→2 / 1→3" + " / 1→1" * (kind == "edges"))
    rows = '1→side effect→1984 / 2→node→ / 3→node→"Up" / a:b c→side effect→7'
    write("n.tsv", f"id→type→name / {rows}")
    gemb("partition", *INPUTS[kind], out="graph")
    gemb("train-embeddings", "graph", model="dot", dim=4, epochs=1, smooth=0, seed=9, out="model")
    for name in ("v.parquet", "v.tsv", "v.npy", "v.vec", "model"):
        if name != "model":
            gemb("export", "model", to=name)
        gemb("partition", *INPUTS[kind], features=name, out="again")
        assert np.array_equal(np.load(file_of("again", "features")), vectors("model")), name
        if name in ("v.parquet", "v.tsv", "v.vec"):
            gemb(
                "train-embeddings", "graph", model="dot", init=name, epochs=0, smooth=0, out="warm"
            )
            assert np.array_equal(vectors("warm"), vectors("model")), name
    expected = node_table("model").fillna("").values.tolist()
    table = pd.read_parquet("v.parquet")
    assert table[["node", "type", "name"]].fillna("").values.tolist() == expected
    for name in ("v.tsv", "v.names.tsv"):
        rows = [line.split("\t")[:3] for line in Path(name).read_text().splitlines()]
        assert rows == [["node", "type", "name"], *expected]
    word = {"nodes": "a:b%20c", "edges": "side%20effect:a:b%20c"}[kind]
    assert f"\n{word} " in Path("v.vec").read_text()


def test_a_split_comes_back_as_names_and_makes_the_same_graph(shared):
    gemb("partition", shared / "edges.tsv", holdout=0.1, partitions=3, out="graph")
    files = {"train": "train.parquet", "valid": "valid.csv", "test": "test.tsv"}
    for split, name in files.items():
        # So little memory that the names are looked up many times.
        summary = gemb("export", "graph", split=split, to=name, memory="64K")
        assert summary["rows"] == len(named_edges("graph", split))
    rows = [tuple(line.split("\t")) for line in Path("test.tsv").read_text().splitlines()]
    assert (rows[0], sorted(rows[1:])) == (
        ("head", "relation", "tail"),
        named_edges("graph", "test"),
    )
    gemb("partition", files["train"], valid=files["valid"], test=files["test"], out="again")
    assert all(named_edges("again", split) == named_edges("graph", split) for split in files)


def test_what_cannot_be_exported(shared):
    gemb("partition", shared / "edges.tsv", out="graph")
    assert "--split" in refusal("export", "graph", to="e.tsv")
    assert "not graph" in refusal("export", shared / "model1", split="test", to="e.tsv")
    assert ".parquet" in refusal("export", "graph", split="train", to="e.npy")
    assert "--holdout" in gemb("export", "graph", split="test", to="e.tsv")["warnings"][0]
    assert Path("e.tsv").read_text() == "head\trelation\ttail\n"
