"""Graphs, matrices, arrays, Series and lists, against the edges and rows that they stand for."""

import json
import subprocess
import sys
import uuid
from collections import Counter, namedtuple
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp

import gemb
from gemb import _running
from gemb._values import Texts
from tests import support

PAIRS = [(0, 1), (1, 2), (2, 3), (3, 0), (0, 2)]
HEADS, TAILS = map(list, zip(*PAIRS, strict=True))
WEIGHTS = [0.5, 1.0, 2.0, 3.0, 4.5]


@pytest.fixture(autouse=True)
def commands_in_this_process(monkeypatch):
    """Starting a process for each of these many small calls would take minutes."""

    def wait_for(words, texts, warnings):
        code, printed, shown = support.call(*words)[:3]
        if code:
            return code, {}, texts.restore_error(shown.rpartition("gemb: error: ")[2].strip())
        return 0, json.loads(printed), ""

    monkeypatch.setattr(_running, "_wait_for", wait_for)


def handed_over(value, **keywords):
    """The flags that `partition` gets, and the rows of its file."""
    with Texts() as texts:
        words = _running._words("partition", {"edges": value, **keywords}, texts)
        return words[2:-2], pq.read_table(words[-1]).to_pylist()


def pairs_of(value, **keywords):
    result = gemb.partition(value, out="g", force=True, **keywords)
    assert not result.get("warnings")
    return sorted((head, tail) for head, _, tail in support.named_edges("g"))


def as_text(pairs):
    return sorted((str(head), str(tail)) for head, tail in pairs)


FRAME = pd.DataFrame(PAIRS, columns=["citing", "cited"])
FORMS = {
    "list": lambda: PAIRS,
    "lists": lambda: [list(pair) for pair in PAIRS],
    "index": lambda: FRAME.set_index("citing"),
    "zip": lambda: zip(HEADS, TAILS, strict=True),
    "view": lambda: nx.DiGraph(PAIRS).edges,
    "view with data": lambda: nx.DiGraph(PAIRS).edges(data=True),
    "digraph": lambda: nx.DiGraph(PAIRS),
    "sparse": lambda: sp.csr_array((WEIGHTS, (HEADS, TAILS))),
    "array": lambda: np.array(PAIRS),
    "edge_index": lambda: np.array([HEADS, TAILS]),
    "weighted array": lambda: np.column_stack([HEADS, TAILS, WEIGHTS]),
    "structured": lambda: np.array(PAIRS, [("source", "i4"), ("target", "i4")]),
    "two arrays": lambda: (np.array(HEADS), pd.Series(TAILS)),
    "two tables": lambda: [np.array(PAIRS[:4]), pa.table({"head": [0], "tail": [2]})],
    "records": lambda: [{"tail": tail, "head": head} for head, tail in PAIRS],
    "named tuples": lambda: map(namedtuple("Edge", "tail head"), TAILS, HEADS),
    "columns": lambda: {"tail": TAILS, "head": HEADS},
    "numbered columns": lambda: pd.DataFrame(PAIRS),
    "counter": lambda: Counter(PAIRS),
    "two lists": lambda: [PAIRS[:2], PAIRS[2:]],
    "view with keys": lambda: nx.MultiDiGraph(PAIRS).edges,
    "two levels": lambda: FRAME.set_index(["citing", "cited"]),
    "counts": lambda: FRAME.groupby(["citing", "cited"]).size(),
    "concat": lambda: pd.concat({"a": FRAME[:2], "b": FRAME[2:]}),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_edges(form):
    assert pairs_of(FORMS[form]()) == as_text(PAIRS)


@pytest.mark.slow
def test_a_tensor_is_an_array():
    import torch

    assert pairs_of(torch.tensor([HEADS, TAILS])) == as_text(PAIRS)


@pytest.mark.parametrize(
    "columns", ["tail,head,_", {"head": 1, "tail": 0}, "head=1,tail=0,weight=2"]
)
def test_columns_give_the_roles_of_places(columns):
    rows = np.column_stack([TAILS, HEADS, range(1, 6)])
    for value in (rows, rows.tolist(), pd.DataFrame(rows)):
        assert pairs_of(value, columns=columns) == as_text(PAIRS)


def test_columns_of_two_levels_are_named_by_their_tuples():
    frame = FRAME.set_axis(pd.MultiIndex.from_tuples([("id", "a"), ("id", "b")]), axis=1)
    turned = pairs_of(frame, columns={"head": ("id", "b"), "tail": "id_a"})
    assert turned == as_text(zip(TAILS, HEADS, strict=True))


def test_columns_choose_among_named_series_and_levels():
    for value in ((FRAME.citing, FRAME.cited), FRAME.groupby(["citing", "cited"]).size()):
        turned = pairs_of(value, columns="head=cited,tail=citing")
        assert turned == as_text(zip(TAILS, HEADS, strict=True))


def test_triples_have_a_relation_in_the_middle():
    triples = support.community_edges(30, 200)
    gemb.partition(triples, out="g")
    assert sorted(support.named_edges("g")) == sorted(map(tuple, triples))


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (np.array([[0, 1], [1, 2]]), "2 by 2.*`columns`.*edge_index"),
        (np.eye(5), "5 by 5.*coo_array"),
        (np.array([[0, 1, 2], [1, 2, 0]]), "2 by 3.*edge_index"),
        (np.arange(12).reshape(4, 3), "third column.*columns="),
        ([("a", "b", 3), ("b", "c", 4)], "third column.*columns="),
        ([(1, 2), (2, 3, 4)], "2 to 3 values"),
        ([1, 2, 3], "pairs like"),
        ({1: [2, 3]}, "networkx.Graph"),
        (nx.Graph([(1, "1")]), "1 and '1' would have one name"),
        (nx.Graph([(object(), 1)]), "no name as text"),
        (sp.eye_array(3, dtype=complex), "real numbers"),
        (pl.LazyFrame({"head": [1], "tail": [2]}), "has a LazyFrame"),
        (7, "has a int"),
    ],
)
def test_what_has_no_one_reading_is_refused(value, words):
    with pytest.raises(gemb.InputError, match=words):
        gemb.partition(value, out="g")
    assert not Path("g").exists()


def test_a_graph_brings_its_direction_and_attributes():
    graph = nx.MultiGraph()
    graph.add_edge("a", (1, 2), key="x", weight=3, type="likes", km=7, note=object())
    graph.add_edge("a", 5, key="y", type="knows")
    rows = [
        {"head": "a", "tail": "(1, 2)", "weight": 3, "relation": "likes"},
        {"head": "a", "tail": "5", "weight": 1, "relation": "knows"},
    ]
    assert handed_over(graph) == (["--undirected"], rows)
    flags, chosen = handed_over(graph, columns={"weight": "km", "relation": "key"})
    assert flags == ["--undirected"]
    assert [(row["weight"], row["relation"]) for row in chosen] == [(7, "x"), (1, "y")]
    assert len(handed_over(graph, undirected=False)[1]) == 4
    with pytest.raises(gemb.InputError, match=r"`miles`.*km"):
        handed_over(graph, columns={"weight": "miles"})
    with pytest.raises(gemb.InputError, match="attribute `bipartite`"):
        handed_over(graph, bipartite=True)


def test_isolated_nodes_are_kept_or_named():
    graph = nx.empty_graph(6)
    graph.add_edges_from(PAIRS)
    result = gemb.partition(graph, out="g")
    assert (result["nodes"], result["relations"], result["warnings"]) == (6, 1, [])
    nx.set_edge_attributes(graph, "likes", "relation")
    with pytest.warns(gemb.GembWarning, match="2 node"):
        assert gemb.partition(graph, out="g")["nodes"] == 4


def test_the_sides_of_a_graph_turn_its_edges_and_place_its_labels():
    graph = nx.Graph([("salt", "ann"), ("bob", "salt"), ("bob", "moon")])
    nx.set_node_attributes(graph, {"ann": 0, "bob": 0, "salt": 1, "moon": 1}, "bipartite")
    result = gemb.partition(graph, labels={"ann": "x", "moon": "y"}, out="g")
    assert result["sides"] == {"head": 2, "tail": 2} and result["labels"]["nodes"] == 2
    assert pairs_of(graph) == [("ann", "salt"), ("bob", "moon"), ("bob", "salt")]


def test_a_sparse_matrix_is_read_as_scipy_means_it():
    matrix = sp.coo_matrix(([1, 2, 0, 3, 5], ([0, 0, 1, 1, 2], [1, 1, 2, 0, 2])))
    half = [{"head": 0, "tail": 1, "weight": 3}, {"head": 2, "tail": 2, "weight": 5}]
    assert handed_over(matrix) == (["--undirected"], half) and matrix.nnz == 5
    for keywords in ({"bipartite": True}, {"undirected": False}):
        flags, rows = handed_over(matrix, **keywords)
        assert "--undirected" not in flags and len(rows) == 3
    assert handed_over(matrix.tocsr()[:2])[0] == ["--bipartite"]
    typed = gemb.partition({"user:rates:film": matrix, "user:knows:user": PAIRS}, out="g")
    assert typed["types"] == {"user": 4, "film": 3}


ODD = {
    "mixed": pd.DataFrame({"odd": [1, "a", None, 2.5, object()]}),
    "empty dicts": pd.DataFrame({"odd": [{}] * 5}),
    "complex": pd.DataFrame({"odd": [1j] * 5}),
    "objects": pl.DataFrame({"odd": pl.Series([object()] * 5, dtype=pl.Object)}),
    "struct": pl.DataFrame({"odd": [{"a": "text", "b": ["more"]}] * 5}),
}


@pytest.mark.parametrize("kind", ODD)
def test_a_column_that_arrow_cannot_take_stops_only_a_call_that_uses_it(kind):
    frame = type(ODD[kind])({"odd": ODD[kind]["odd"], "a": HEADS, "b": TAILS})
    assert pairs_of(frame, columns="_,head,tail") == as_text(PAIRS)
    words = "table `edges`" if kind == "struct" else r"cannot be read \(odd\)"
    for columns in ("head,tail,_", "weight,head,tail", "relation,head,tail"):
        with pytest.raises(gemb.InputError, match=words):
            gemb.partition(frame, columns=columns, out="other")


def test_uuids_are_their_text():
    ids = [uuid.UUID(int=number) for number in range(4)]
    pairs = [(ids[head], ids[tail]) for head, tail in PAIRS]
    heads, tails = (pl.Series(each, dtype=pl.Object) for each in zip(*pairs, strict=True))
    for value in (pairs, pd.DataFrame(pairs), pl.DataFrame({"head": heads, "tail": tails})):
        assert pairs_of(value) == as_text(pairs)
    model = gemb.train(nx.Graph(pairs), dim=16, epochs=1)
    assert np.array_equal(model.vectors(ids[1]), model.vectors([str(ids[1])])[0])
    assert model.predict(head=ids[1])["node"].to_pylist() == [str(ids[3])]


@pytest.mark.parametrize(
    "labels",
    [
        {3: "y", 0: "x", 1: "y"},
        [(3, "y"), (0, "x"), (1, "y")],
        pd.Series(["y", "x", "y"], [3, 0, 1], name="club"),
        pl.Series(["x", "y", None, "y"]),
        np.array(["x", "y", None, "y"]),
        ["x", "y", "", "y"],
    ],
)
def test_labels_reach_their_nodes(labels):
    gemb.partition(PAIRS, labels=labels, out="g")
    (path,) = Path("g").glob("labels*.parquet")
    stored = pq.read_table(path).to_pydict()
    assert dict(zip(stored["node"], stored["label"], strict=True)) == {"0": "x", "1": "y", "3": "y"}


def test_a_list_of_paths_is_never_labels():
    with pytest.raises(gemb.InputError, match=r"a\.csv"):
        gemb.partition(PAIRS, labels=["a.csv", "b.csv"], out="g")


def test_row_i_of_features_is_node_i():
    matrix = np.array([[0, 1], [2, 0], [3, 4], [0, 5.5]])

    def stored(features):
        gemb.partition(PAIRS, features=features, out="g", force=True)
        return np.load(next(Path("g").glob("features*.npy"))).tolist()

    expected = stored(pa.table({"node": range(4), "a": matrix[:, 0], "b": matrix[:, 1]}))
    by_node = dict(reversed(list(enumerate(matrix))))
    forms = matrix, sp.coo_matrix(matrix), matrix.tolist(), by_node, pd.Series(by_node)
    assert all(stored(each) == expected for each in (*forms, [matrix[:, :1], matrix[:, 1:]]))
    with pytest.raises(gemb.InputError, match=r"^the table `features` has 3 rows(?!.*tsv)"):
        stored(matrix[:3])


def test_nodes_take_their_types_from_a_dict():
    types = {0: "user", 1: "user", 2: "film", 3: "film"}
    assert gemb.partition(PAIRS, nodes=types, out="g")["types"] == {"user": 2, "film": 2}


def test_a_model_takes_such_values_and_scores_itself():
    graph = nx.grid_2d_graph(8, 8)
    model = gemb.train(graph, dim=16, epochs=1, holdout=0.1, out="run")
    assert model.vectors(graph.nodes).shape == (64, 16)
    asked = [(3, 3), (4, 4)]
    near, tails = model.predict(near=asked), model.predict(head=asked)
    assert model.predict(queries=asked) == near
    assert model.predict(queries=np.array(list(map(str, asked)))) == near
    assert model.predict(queries=pd.Series(asked, name="head")) == tails
    best = tails["node"][0].as_py()
    rest = model.predict(head=asked[:1], exclude_edges=[(asked[0], best)])
    assert best not in rest["node"].to_pylist()
    assert model.embed([("new", each) for each in asked])["node"].to_pylist() == ["new"]
    scored = pd.DataFrame({"head": [best] * 2, "tail": [best] * 2, "note": [1, "a"]})
    assert "note" not in model.predict(edges=scored).column_names

    expected = support.gemb("evaluate", model.path, direction="both")
    assert model.evaluate(direction="both")["mrr"] == expected["mrr"]
    gemb.train(graph, dim=16, epochs=1, holdout=0.1, out="run", seed=1, force=True)
    with pytest.raises(gemb.InputError, match="made again"):
        model.evaluate()


def test_a_network_gives_its_labels_as_a_table():
    graph = nx.karate_club_graph()
    clubs = {node: club for node, club in graph.nodes(data="club") if node % 3}
    model = gemb.train(graph, features=np.eye(34), labels=clubs, model="sage", dim=16, epochs=1)
    support.gemb("predict", model.path, classes=True, to="c.parquet")
    written = pq.read_table("c.parquet")
    assert model.predict(classes=True) == written.set_column(0, "node", written[0].cast("int64"))
    assert sorted(model.predict(unlabelled=True)["node"].to_pylist()) == list(range(0, 34, 3))


@pytest.mark.parametrize("form", [np.array, sp.csr_array, pd.DataFrame])
def test_a_fit_takes_rows_and_labels_apart_and_gives_a_table(form):
    rows = np.array([[0, 0, 0], [0, 0, 5], [0, 1, 0], [0, 1, 4.5]] * 5)
    labels = ["low", "high"] * 10
    gemb.optimize_qn(form(rows), labels=labels, out="fit")
    assert gemb.predict("fit", data=form(rows))["prediction"].to_pylist() == labels
    assert gemb.evaluate("fit", data=(form(rows[:6]), labels[:6]))["accuracy"] == 1
    with pytest.raises(gemb.InputError, match="20 rows and 2 labels"):
        gemb.optimize_qn(form(rows), labels=labels[:2], out="other")


def test_an_address_is_handed_over_as_it_is_and_is_never_a_folder():
    address = "s3://bucket/x?endpoint_override=127.0.0.1:9&a=b"
    for edges in (address, [address, "s3://127.0.0.1:9/x?a=b"]):
        words = _running._words("partition", {"edges": edges}, Texts())
        assert words[2:] == ["--", *([edges] if edges == address else edges)]
    for call in (
        lambda: gemb.load(address),
        lambda: gemb.train(PAIRS, out=address),
        lambda: gemb.train(PAIRS, temp_dir=address),
    ):
        with pytest.raises(gemb.InputError, match="local or shared disk"):
            call()
    assert not Path("s3:").exists()


def test_results_cannot_go_to_standard_output():
    with pytest.raises(gemb.InputError, match="give a file"):
        gemb.export("model", to="-")


def test_no_library_is_imported_for_a_value_that_is_not_its_own():
    code = (
        "import sys, gemb; from gemb._running import _words, Texts\n"
        "with Texts() as texts: _words('partition', {'edges': [(1, 2)], 'labels': {1: 2}}, texts)\n"
        "print([*{'networkx', 'scipy', 'polars', 'torch'} & set(sys.modules)])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
