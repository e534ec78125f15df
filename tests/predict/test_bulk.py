"""Everyone's answers, what is left out of them, and files of edges."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stages.core.scores import products, scan
from tests.support import (
    arguments,
    community_edges,
    gemb,
    named_edges,
    node_names,
    overwrite_vectors,
    reference_scores,
    refusal,
    vectors,
    write_edges,
)


def lists(path, key="head"):
    return pd.read_parquet(path).groupby(key)["node"].apply(list).to_dict()


def reference_lists(model, relation, left_out, top):
    names = node_names(model)
    orders = (np.argsort(-reference_scores(model, node, relation)) for node in range(len(names)))
    return {
        head: [names[n] for n in order if names[n] != head and (head, names[n]) not in left_out][
            :top
        ]
        for head, order in zip(names, orders, strict=True)
    }


@pytest.mark.parametrize(
    ("exclude", "splits"),
    [("train", "train"), ("train,valid", "train valid"), (None, "train valid test")],
)
def test_all_leaves_out_the_splits_asked_for(shared, exclude, splits):
    model, graph = shared / "model6", shared / "graph6"
    flags = {"exclude": exclude} if exclude else {}
    result = gemb(
        "predict", model, all=True, relation="r1", graph=graph, top=12, to="a.parquet", **flags
    )
    known = {(h, t) for s in splits.split() for h, r, t in named_edges(graph, s) if r == "r1"}
    assert lists("a.parquet") == reference_lists(model, 1, known, 12)
    assert (result["exclude"], result["queries"], result["rows"]) == (exclude or "all", 200, 2400)

    write_edges("q.tsv", [("head", "relation"), *((name, "r1") for name in node_names(model))])
    gemb("predict", model, queries="q.tsv", graph=graph, top=12, to="q.parquet", **flags)
    assert pd.read_parquet("q.parquet").equals(pd.read_parquet("a.parquet"))


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """Users and items, of which the user `late` and the item `new` have only a test edge."""
    folder = tmp_path_factory.mktemp("log")
    pairs = [(f"u{h[1:]}", f"i{t[1:]}") for h, _, t in community_edges(100, 900, relations=1)]
    order = np.random.default_rng(0).permutation(len(pairs))
    train, valid, test = ([pairs[n] for n in part] for part in np.split(order, [400, 480]))
    files = {"valid": valid, "test": [*test, ("late", "i1"), ("u1", "new")]}
    files = {split: write_edges(folder / f"{split}.tsv", rows) for split, rows in files.items()}
    train = write_edges(folder / "train.tsv", train)
    gemb("partition", train, bipartite=True, partitions=3, out=folder / "graph", **files)
    gemb("train-embeddings", folder / "graph", dim=8, epochs=3, out=folder / "model")
    return folder


@pytest.mark.parametrize(("split", "exclude"), [("valid", "train"), ("test", "train,valid")])
def test_the_recall_of_everyones_answers_is_that_of_evaluate(log, split, exclude):
    flags = {"graph": log / "graph", "top": 5}
    gemb("predict", log / "model", all=True, exclude=exclude, to="a.parquet", **flags)
    offered, wanted = lists("a.parquet"), {}
    for user, _, item in named_edges(log / "graph", split):
        wanted.setdefault(user, set()).add(item)
    recall = np.mean(
        [len(items & set(offered.get(user, []))) / len(items) for user, items in wanted.items()]
    )
    reported = gemb("evaluate", log / "model", split=split, **flags)["recall_at_5"]
    assert recall > 0.1 and recall == pytest.approx(reported, abs=1e-12)


def test_an_untrained_node_is_no_answer_and_gets_none(log):
    result = gemb("predict", log / "model", all=True, top=1000, to="a.parquet")
    everyone = pd.read_parquet("a.parquet")
    assert result["untrained_queries"] >= 1 and not result["warnings"]
    assert "late" not in set(everyone["head"]) and "new" not in set(everyone["node"])
    gemb("predict", log / "model", all=True, top=1000, trained_only=True, to="a.parquet")
    assert pd.read_parquet("a.parquet").equals(everyone)

    named = gemb("predict", log / "model", head="late")
    assert not named["results"] and "no training edge" in named["warnings"][0]
    write_edges("e.tsv", [("late", "i1"), ("u1", "new"), ("u1", "i1")])
    rows = gemb("predict", log / "model", edges="e.tsv")["results"]
    assert [row["score"] is None for row in rows] == [True, True, False]


def test_all_serves_either_side_and_neighbours(log):
    def one(**flags):
        return [row["node"] for row in gemb("predict", log / "model", top=3, **flags)["results"]]

    gemb("predict", log / "model", all=True, type="tail", top=3, to="a.parquet")
    assert lists("a.parquet", "tail")["i7"] == one(tail="i7")
    gemb("predict", log / "model", all=True, neighbours=True, top=3, to="a.parquet")
    found = lists("a.parquet", "query")
    assert (found["i7"], found["u7"]) == (one(near="i7"), one(near="u7"))


@pytest.mark.parametrize("undirected", [False, True])
def test_a_file_of_edges_to_leave_out(undirected):
    pairs = sorted({(h, t) for h, _, t in community_edges(40, 200, relations=1)})
    gemb(
        "partition",
        write_edges("e.tsv", pairs),
        out="graph",
        **{"undirected": True} if undirected else {},
    )
    gemb("train-embeddings", "graph", dim=8, epochs=2, out="model")
    write_edges("seen.tsv", [*pairs[::2], ("n1", "ghost")])
    only = {"exclude": "none", "exclude_edges": "seen.tsv"}
    result = gemb("predict", "model", all=True, **only, to="a.parquet")
    left_out = {*pairs[::2], *(pair[::-1] for pair in pairs[::2] if undirected)}
    assert lists("a.parquet") == reference_lists("model", 0, left_out, 10)
    write_edges("asked.tsv", asked := [*pairs, *(pair[::-1] for pair in pairs)])
    rows = gemb("predict", "model", edges="asked.tsv", **only)["results"]
    assert [row["known"] for row in rows] == [pair in left_out for pair in asked]
    assert result["excluded_edges"] == len(pairs[::2]) and not result["warnings"]
    write_edges("seen.tsv", [("n1", "ghost")])
    assert "'ghost'" in gemb("predict", "model", head="n1", exclude_edges="seen.tsv")["warnings"][0]


def test_near_ties_are_ordered_exactly_and_ties_by_number(shared):
    shutil.copytree(shared / "model6", "model")
    rng = np.random.default_rng(0)
    table = np.tile(vectors("model")[:1], (200, 1))
    table[:150] = np.nextafter(table[:150], rng.normal(size=(150, 16)).astype(np.float32) * 99)
    overwrite_vectors("model", table)
    names, scores = node_names("model"), reference_scores("model", 199, 0)
    expected = [names[n] for n in np.argsort(-scores[:199], kind="stable")]
    for top in (20, 120):
        found = gemb("predict", "model", head=names[199], relation="r0", top=top, exclude="none")[
            "results"
        ]
        assert [row["node"] for row in found] == expected[:top]


def test_a_repeated_flag_is_several_queries(shared):
    model, flags = shared / "model6", arguments(relation="r2", top=2)
    both = gemb("predict", model, "--tail=n9", "--tail=n3", *flags)["results"]
    assert both == [
        {"tail": name, "relation": "r2", **row}
        for name in ("n9", "n3")
        for row in gemb("predict", model, *flags, tail=name)["results"]
    ]
    assert "'ghost'" in refusal("predict", model, "--near=n1", "--near=ghost")


def test_edges_are_marked_as_known(shared):
    graph = shared / "graph6"
    asked = [*community_edges()[::3], *community_edges(count=300, seed=1), ("n1", "r0", "ghost")]
    write_edges("e.tsv", asked)
    for flags, known in (({}, community_edges()), ({"exclude": "train"}, named_edges(graph))):
        rows = gemb("predict", shared / "model6", edges="e.tsv", graph=graph, **flags)["results"]
        known = set(known)
        assert [row["known"] for row in rows] == [edge in known for edge in asked]
        assert [(row["head"], row["relation"], row["tail"]) for row in rows] == asked


def test_edges_keep_their_other_columns(log):
    Path("e.csv").write_text(
        'note,user,item,score,=day\n=1+1,u1,i2,-3,007\n"a\tb",u2,ghost,4.5,008\n'
    )
    gemb("predict", log / "model", edges="e.csv", exclude="none", to="out.parquet")
    table = pd.read_parquet("out.parquet")
    assert list(table) == ["head", "tail", "score", "trained", "note", "input_score", "=day"]
    assert table.iloc[:, 4:].to_numpy().tolist() == [["=1+1", "-3", "007"], ["a\tb", "4.5", "008"]]
    gemb("predict", log / "model", edges="e.csv", exclude="none", to="out.csv")
    header, first, _ = csv.reader(Path("out.csv").read_text().splitlines())
    assert (header[-1], first[4:]) == ("'=day", ["'=1+1", "-3", "007"])
    result = gemb("predict", log / "model", edges="e.csv", exclude="none", to="out.tsv")
    assert Path("out.tsv").read_text().splitlines()[2].split("\t")[4:] == ["a b", "4.5", "008"]
    assert any("have become spaces" in warning for warning in result["warnings"])


def test_other_columns_keep_their_types_where_the_output_can(log):
    others = {
        "tags": [["a"], []],
        "at": pa.array([0, 1], pa.timestamp("ms")),
        "odds": [0.5, np.nan],
    }
    Path("parts").mkdir()
    pq.write_table(
        pa.table({"user": ["u1", "u2"], "item": ["i1", "i2"], **others}), "parts/0.parquet"
    )
    pq.write_table(pa.table({"odds": [2.0], "item": ["i3"], "user": ["u3"]}), "parts/1.parquet")
    result = gemb("predict", log / "model", edges="parts", to="out.parquet")
    table = pq.read_table("out.parquet")
    assert table["tags"].to_pylist() == [["a"], [], None] and table["at"].type == others["at"].type
    assert table["head"].to_pylist() == ["u1", "u2", "u3"] and "differ" in result["warnings"][0]
    result = gemb("predict", log / "model", edges="parts/0.parquet")
    assert [(row["odds"], row["at"][:10]) for row in result["results"]] == [
        (0.5, "1970-01-01"),
        (None, "1970-01-01"),
    ]
    assert "'tags' is left out" in result["warnings"][0]


def test_new_nodes_are_answered_for_by_their_embedded_vectors(log):
    edges = write_edges("new.tsv", [("zoe", "i1"), ("zoe", "i2"), ("late", "i31"), ("u5", "i50")])
    gemb("embed", log / "model", edges=edges, to="new.parquet")
    new = pd.read_parquet("new.parquet").set_index("node")["embedding"]
    names, table = node_names(log / "model"), vectors(log / "model").astype(np.float64)
    items = [number for number, name in enumerate(names) if name[0] == "i"]

    def best(vector, known):
        ranked = (names[items[n]] for n in np.argsort(-table[items] @ vector))
        return [name for name in ranked if name not in known][:10]

    result = gemb("predict", log / "model", with_edges=edges, graph=log / "graph", to="a.parquet")
    expected = {"zoe": best(new["zoe"], {"i1", "i2"}), "late": best(new["late"], {"i31", "i1"})}
    assert lists("a.parquet") == expected and result["new_nodes"] == 2
    gemb(
        "predict",
        log / "model",
        "--head=zoe",
        "--head=u5",
        with_edges=edges,
        exclude="none",
        to="a.parquet",
    )
    assert lists("a.parquet") == {
        "zoe": expected["zoe"],
        "u5": best(table[names.index("u5")], {"i50"}),
    }
    everyone = gemb("predict", log / "model", with_edges=edges, all=True, to="a.parquet")
    assert everyone["queries"] == len(names) - len(items)
    rows = gemb("predict", log / "model", with_edges=edges, edges=edges)["results"]
    assert rows[0]["score"] == pytest.approx(table[names.index("i1")] @ new["zoe"], abs=1e-6)
    assert all(row["known"] and row["trained"] for row in rows)


def test_min_weight_passes_over_a_new_nodes_low_ratings(log):
    write_edges("all.tsv", [("user", "item", "rating"), ("zoe", "i1", 5), ("zoe", "i70", 1)])
    write_edges("liked.tsv", [("user", "item", "weight"), ("zoe", "i1", 5)])
    filtered = gemb("predict", log / "model", with_edges="all.tsv", min_weight=4)
    assert filtered["results"] == gemb("predict", log / "model", with_edges="liked.tsv")["results"]


def test_a_new_node_with_no_known_neighbour_is_untrained(log):
    edges = write_edges("new.tsv", [("zoe", "unheard"), ("max", "i1")])
    result = gemb("predict", log / "model", head="zoe", with_edges=edges)
    assert (result["results"], result["untrained_queries"]) == ([], 1)


@pytest.mark.parametrize("kind", ["complex", "transe"])
def test_products_in_bf16_change_no_answer(shared, kind, monkeypatch):
    """The vectors lie closer together than bf16 can tell."""
    gemb("train-embeddings", shared / "graph6", model=kind, dim=18, epochs=0, out="model")
    rng = np.random.default_rng(0)
    overwrite_vectors("model", rng.normal(size=18) + 0.003 * rng.normal(size=(200, 18)))
    monkeypatch.setattr(products, "cpu_gains_from_bf16", lambda: True)
    monkeypatch.setattr(scan, "_COARSE_QUERIES", 1)
    gemb("predict", "model", all=True, relation="r0", to="a.parquet")
    monkeypatch.setattr(scan, "_COARSE_QUERIES", 1000)
    gemb("predict", "model", all=True, relation="r0", to="b.parquet")
    assert pd.read_parquet("a.parquet").equals(pd.read_parquet("b.parquet"))
