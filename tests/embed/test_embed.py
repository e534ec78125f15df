"""What `gemb embed` reads and writes."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from tests.support import ROOT, arguments, gemb, refusal, write_edges
from tests.train_embeddings.typed import typed_graph

FILMS = ROOT / "sample_data" / "films"


def embed(model, edges, to="new.parquet", **flags):
    return gemb("embed", model, edges=write_edges("new.tsv", edges), to=to, **flags)


def labels(*columns):
    return pd.read_parquet("new.parquet")[list(columns)].values.tolist()


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    """Each type has its own ids, and films have titles."""
    folder = tmp_path_factory.mktemp("films")
    files = [f"--edges=user:rates:film={FILMS}/ratings.csv", f"--nodes=film={FILMS}/titles.csv"]
    files.append(f"--edges=film:has:genre={FILMS}/genres.tsv")
    gemb("partition", *files, min_weight=4, out=folder / "graph")
    gemb("train-embeddings", folder / "graph", model="spectral", out=folder / "model")
    return folder / "model"


def test_a_node_with_no_trained_neighbour_is_zeros_and_marked(shared):
    edges = [("a", "r0", "n1"), ("a", "r0", "b"), ("c", "r1", "c"), ("n1", "r0", "n2")]
    result = embed(shared / "model6", edges)
    assert labels("node", "trained") == [["a", True], ["c", False], ["b", False]]
    lengths = [np.linalg.norm(each) for each in pd.read_parquet("new.parquet")["embedding"]]
    assert lengths[0] > 0 and lengths[1:] == [0, 0]
    counts = {key: result[key] for key in ("rows", "untrained_nodes", "edges", "used_edges")}
    assert counts == {"rows": 3, "untrained_nodes": 2, "edges": 4, "used_edges": 1}
    assert "2 new node(s), such as 'c'" in result["warnings"][0]
    embed(shared / "model6", edges, to="new.vec")
    assert Path("new.untrained.tsv").read_text().split()[2::2] == ["c", "b"]
    assert embed(shared / "model6", edges[1:3])["untrained_nodes"] == 3
    result = embed(shared / "model6", edges[3:], to="none.npy")
    assert np.load("none.npy").shape == (0, 16) and "no new node" in result["warnings"][0]


def test_a_node_that_never_trained_is_new_and_is_no_neighbour():
    write_edges("test.tsv", [("cold", "a"), ("colder", "a")])
    write_edges("e.tsv", [("a", "b"), ("b", "c"), ("c", "a"), ("c", "d")])
    gemb("partition", "e.tsv", test="test.tsv", undirected=True, no_header=True, out="graph")
    gemb("train-embeddings", "graph", model="spectral", out="model")
    embed("model", [("new", "colder"), ("b", "cold")], no_header=True)
    assert labels("node", "trained") == [["cold", True], ["new", False]]


def test_the_files_are_as_exports(films):
    rows = [("user", "film", "rating", "timestamp"), ("new", 3, 5, 1), ("new", 4, 1, 2)]
    flags = {"edges": write_edges("r.tsv", rows)}
    for suffix in (".parquet", ".npy", ".tsv", ".vec"):
        gemb("export", films, to="all" + suffix)
        assert gemb("embed", films, to="new" + suffix, **flags)["below_min_weight"] == 1
    assert pq.read_schema("new.parquet") == pq.read_schema("all.parquet")
    for name in ("{}.names.tsv", "{}.tsv"):
        tops = [Path(name.format(each)).read_text().splitlines()[0] for each in ("new", "all")]
        assert tops[0] == tops[1]
    assert Path("new.vec").read_text().splitlines()[1].startswith("user:new ")
    assert np.array_equal(np.load("new.npy")[0], pd.read_parquet("new.parquet")["embedding"][0])


def test_the_header_and_the_min_weight_of_training_hold(films):
    rows = [("film", "user", "rating"), (3, "a", 5), (4, "a", 1), (3, "b", 5), (4, "c", 3)]
    assert embed(films, rows)["below_min_weight"] == 2
    assert labels("node", "trained") == [["a", True], ["b", True], ["c", False]]
    np.testing.assert_allclose(*pd.read_parquet("new.parquet")["embedding"][:2], atol=1e-6)
    assert embed(films, rows, min_weight=0)["used_edges"] == 4


def test_a_relation_tells_the_types_where_each_has_its_own_ids(films):
    genre = (FILMS / "genres.tsv").read_text().splitlines()[1].split("\t")[1]
    embed(films, [("head", "relation", "tail"), ("x", "rates", 3), ("x", "has", genre)])
    assert labels("node", "type", "trained") == [["x", "film", True], ["x", "user", True]]
    both = pd.read_parquet("new.parquet")
    files = [f"--edges=film:has:genre={write_edges('g.tsv', [('x', genre)])}"]
    files.append(f"--edges=user:rates:film={write_edges('r.tsv', [('x', 3)])}")
    gemb("embed", films, *files, to="new.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("new.parquet"), both)
    gemb("embed", films, edges="r.tsv", relation="rates", to="new.parquet")
    assert labels("node", "type") == [["x", "user"]]

    def refused(edges):
        return refusal("embed", films, edges=edges, to="new.parquet")

    assert "r.tsv, line 1: the edge names no relation" in refused("r.tsv")
    floats = write_edges("f.tsv", [("user", "film"), ("x", "3.0")])
    assert gemb("embed", films, edges=floats, to="new.parquet")["used_edges"] == 1
    assert "no type 'person'" in refused("person:rates:film=r.tsv")
    assert "no relation 'likes'" in refused("user:likes:film=r.tsv")
    assert "has only 'user:rates:film'" in refused("film:rates:user=r.tsv")


def test_known_names_tell_the_types_where_ids_are_shared():
    typed_graph()
    gemb("train-embeddings", "graph", dim=8, epochs=1, out="model")
    embed("model", [("x", "has", "tag1"), ("y", "rates", "x"), ("z", "fits", "mood0")])
    assert labels("node", "type") == [["x", "film"], ["y", "user"], ["z", "tag"]]

    def refused(*edges):
        return refusal("embed", "model", edges=write_edges("new.tsv", edges), to="new.parquet")

    known = ("user1", "rates", "film1")
    assert "line 2: the edge may be any of 'film:has:mood', 'film:has:tag'" in refused(
        known, ("film1", "has", "x")
    )
    assert "line 2: the edge is 'film:rates:?'" in refused(known, ("film1", "rates", "x"))
    assert "'x' is of type 'film' here" in refused(("x", "rates", "film1"), ("user1", "rates", "x"))
    write_edges("tags.tsv", [("film1", "x")])
    gemb("embed", "model", edges="film:has:tag=tags.tsv", to="new.parquet")
    assert labels("node", "type") == [["x", "tag"]]
    message = refusal("embed", "model", edges="tag:fits:mood=tags.tsv", to="new.parquet")
    assert "'film1' is of type 'tag' here" in message


@pytest.mark.parametrize(
    "text",
    [
        "%%MatrixMarket matrix coordinate real symmetric\n9 9 2\n9 1 1\n9 2 3\n",
        "9 1 {}\n1 9 {}\n9 2 {'weight': 3}\n2 9 {'weight': 3}\n",
    ],
)
def test_other_formats_give_what_a_table_does(text):
    write_edges("e.tsv", [(1, 2), (2, 3), (3, 1), (3, 4)])
    gemb("partition", "e.tsv", out="graph")
    gemb("train-embeddings", "graph", dim=4, epochs=5, out="model")
    rows = [(9, 1, 1), (1, 9, 1), (9, 2, 3), (2, 9, 3)]
    embed("model", rows, to="table.npy", columns="head,tail,weight")
    Path("other.txt").write_text(text)
    gemb("embed", "model", edges="other.txt", to="other.npy")
    assert np.array_equal(np.load("other.npy"), np.load("table.npy"))


def test_bad_input_gets_one_line(shared):
    model = shared / "model1"

    def refused(edges=(("a", "r0", "n1"),), to="new.parquet", **flags):
        return refusal("embed", model, edges=write_edges("new.tsv", edges), to=to, **flags)

    assert "line 2: " in refused([("a", "r0", "n1"), ("a", "r9", "n1")])
    assert "--relation" in refused([("a", "n1")])
    assert "below 0" in refused([("a", "r0", "n1", -1)], columns="head,relation,tail,weight")
    assert "--min-weight" in refused(min_weight=1)
    assert "empty" in refused([])
    assert "would replace the input" in refused(to="new.tsv")
    assert ".parquet" in refused(to="new.txt")
    assert "labels" in refused(classes=True)
    assert "--memory" in refused([("a", "r0", "n1")] * 200_000, memory="1M")
    assert "--edges" in refusal("embed", model, to="new.parquet")
    assert "no named types" in refusal("embed", model, edges="a:r0:b=new.tsv", to="new.parquet")
    assert not Path("new.parquet").exists()
    warnings = embed(model, [("a", "r0", "n1")], graph="x", relation="r1")["warnings"]
    assert [each.split()[0] for each in warnings] == ["--graph", "--relation"]


def test_a_model_of_the_first_release_needs_neither_torch_nor_the_trainer():
    write_edges("new.tsv", [("new", "r0", "n1"), ("n2", "r1", "new")])
    words = arguments("embed", ROOT / "tests/stored/format-1/model", edges="new.tsv", to="new.npy")
    line = [sys.executable, "-X", "importtime", "-m", "gemb_cli", *words]
    imports = subprocess.run(line, capture_output=True, text=True, check=True).stderr
    assert "new_nodes" in imports and "torch" not in imports
    assert "table.cpu" not in imports and np.load("new.npy").any()
