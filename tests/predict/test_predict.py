from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support import (
    call,
    community_edges,
    gemb,
    node_names,
    reference_scores,
    refusal,
    vectors,
    write_edges,
)


def answers(*words, **flags):
    return [(row["node"], row["score"]) for row in gemb("predict", *words, **flags)["results"]]


def best(names, scores, banned, count):
    ranked = [(names[n], pytest.approx(scores[n], abs=1e-5)) for n in np.argsort(-scores)]
    return [pair for pair in ranked if pair[0] not in banned][:count]


@pytest.mark.parametrize("top", [1, 25, 1000])
def test_neighbours_are_by_cosine(shared, top):
    model = shared / "model6"
    names, table = node_names(model), vectors(model)
    unit = table / np.linalg.norm(table, axis=1, keepdims=True)
    assert answers(model, near="n5", top=top) == best(
        names, unit @ unit[names.index("n5")], {"n5"}, top
    )


@pytest.mark.parametrize("kind", ["complex", "transe", "rotate"])
def test_tails_and_heads(shared, kind):
    graph, edges = shared / "graph6", community_edges()
    gemb("train-embeddings", graph, model=kind, dim=8, epochs=2, out="model")
    names = node_names("model")
    tails, heads = (reference_scores("model", names.index("n5"), 1, way) for way in (False, True))
    assert answers("model", head="n5", relation="r1", exclude="none") == best(
        names, tails, {"n5"}, 10
    )
    known = {t for h, r, t in edges if (h, r) == ("n5", "r1")}
    assert answers("model", head="n5", relation="r1", top=200) == best(
        names, tails, {"n5", *known}, 200
    )
    known = {h for h, r, t in edges if (r, t) == ("r1", "n5")}
    assert answers("model", tail="n5", relation="r1", graph=graph) == best(
        names, heads, {"n5", *known}, 10
    )


@pytest.mark.parametrize(("model", "graph"), [("model1", "graph6"), ("model6", "graph1")])
def test_known_edges_are_left_out_however_the_graph_is_partitioned(shared, model, graph):
    found = gemb("predict", shared / model, head="n5", relation="r1", graph=shared / graph, top=200)
    known = {t for h, r, t in community_edges() if (h, r) == ("n5", "r1")}
    assert {row["node"] for row in found["results"]} == {f"n{n}" for n in range(200)} - {
        "n5",
        *known,
    }


def test_a_file_of_queries(shared):
    model = shared / "model6"
    asked = [("n9", "r2"), ("ghost", "r0"), ("n1", "r0"), ("n9", "r2"), ("n4", "r1")]
    write_edges("q.tsv", [("Tail", "Relation"), *asked])
    result = gemb("predict", model, queries="q.tsv", top=3, to="out.parquet")
    assert (result["rows"], result["unknown"]) == (12, 1)
    table = pd.read_parquet("out.parquet")
    expected = [
        [tail, relation, rank, node]
        for tail, relation in asked
        if tail != "ghost"
        for rank, (node, _) in enumerate(answers(model, tail=tail, relation=relation, top=3), 1)
    ]
    assert table[["tail", "relation", "rank", "node"]].to_numpy().tolist() == expected
    Path("names.txt").write_text("n3\nn8\n")
    assert answers(model, queries="names.txt") == answers(model, near="n3") + answers(
        model, near="n8"
    )
    assert answers(model, queries="names.txt", relation="r1")[:10] == answers(
        model, head="n3", relation="r1"
    )


def test_scores_for_a_file_of_edges(shared):
    model, names = shared / "model6", node_names(shared / "model6")
    write_edges("e.tsv", [("n1", "r2", "n30"), ("n1", "r9", "n30"), ("n7", "r0", "n1")])
    scores = [row["score"] for row in gemb("predict", model, edges="e.tsv")["results"]]
    expected = [
        reference_scores(model, names.index(h), r)[names.index(t)]
        for h, r, t in (("n1", 2, "n30"), ("n7", 0, "n1"))
    ]
    assert scores[1] is None and scores[::2] == pytest.approx(expected, abs=1e-5)
    write_edges("e.tsv", [("x1", "r0", "x2")])
    assert "'x1'" in refusal("predict", model, edges="e.tsv", to="scores.tsv")
    assert not Path("scores.tsv").exists()


def test_a_users_column_of_reasons_is_printed_whole(shared):
    write_edges("e.tsv", [("head", "relation", "tail", "reasons"), ("n1", "r2", "n30", "asked")])
    code, out, _ = call("predict", shared / "model6", edges="e.tsv", columns="head,relation,tail,_")
    assert code == 0 and "asked" in out


def test_bipartite_answers_come_from_the_right_side():
    edges = write_edges("e.tsv", [(7, 7), (7, "hat"), ("ann", "hat")])
    gemb(
        "partition", edges, test=write_edges("t.tsv", [("ann", "new")]), bipartite=True, out="graph"
    )
    gemb("train-embeddings", "graph", epochs=3, out="model")
    results = gemb("predict", "model", head="7", exclude="none")["results"]
    assert {(r["node"], r["side"], r["trained"]) for r in results} == {
        ("7", "tail", True),
        ("hat", "tail", True),
    }
    assert {node for node, _ in answers("model", tail="hat", exclude="none")} == {"7", "ann"}
    assert answers("model", tail="hat", graph="graph") == []
    assert {node for node, _ in answers("model", near="hat")} == {"7"}
    assert {node for node, _ in answers("model", near="7", side="head")} == {"ann"}
    assert "--side" in refusal("predict", "model", near="7")
    write_edges("q.tsv", [("node", "side"), ("7", "head"), ("7", "tail")])
    both = answers("model", near="head:7") + answers("model", near="7", side="tail")
    assert answers("model", queries="q.tsv") == both
    write_edges("q.tsv", [("node", "side"), ("hat", "left")])
    assert answers("model", queries="q.tsv") == answers("model", near="hat")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({}, "just one of"),
        ({"near": "n1", "head": "n2"}, "just one of"),
        ({"near": "N1"}, "lacks the node 'N1'"),
        ({"near": "N1"}, "did you mean 'n1'?"),
        ({"near": "n1x2"}, "did you mean 'n12' or 'n1"),
        ({"near": "whatever"}, "check spelling"),
        ({"head": "n1", "relation": "R1"}, "did you mean 'r1'?"),
        ({"head": "n1"}, "give --relation"),
        ({"all": True}, "give --relation"),
        ({"all": True, "near": "n1"}, "just one of"),
        ({"near": "n1", "neighbours": True}, "goes with --all"),
        ({"near": "n1", "type": "film"}, "no node types"),
        ({"near": "n1", "unlabelled": True}, "--unlabelled"),
        ({"head": "n1", "relation": "r9"}, "lacks the relation 'r9'"),
        ({"near": "n1", "to": "x.doc"}, ".parquet"),
        ({"near": "n1", "top": 0}, "--top is 0"),
        ({"queries": "nowhere.tsv"}, "does not exist"),
    ],
)
def test_bad_questions(shared, flags, message):
    assert message in refusal("predict", shared / "model1", **flags)


@pytest.mark.parametrize(
    ("asked", "flag"),
    [
        ("--near n1", "--graph=graph1"),
        ("--near n1", "--side=head"),
        ("--near n1", "--no-header"),
        ("--edges edges.tsv", "--approximate"),
        ("--near n1", "--index=folder"),
        ("--edges edges.tsv", "--top=3"),
        ("--head n1 --relation r0", "--side=tail"),
    ],
)
def test_a_flag_without_effect_is_named(shared, asked, flag, monkeypatch):
    monkeypatch.chdir(shared)
    result = gemb("predict", "model1", *asked.split(), flag)
    (warning,) = result["warnings"]
    assert warning.startswith(flag.partition("=")[0] + " has no effect")
    assert {**result, "warnings": []} == gemb("predict", "model1", *asked.split())


@pytest.mark.parametrize("flag", ["--edges", "--queries", "--exclude-edges", "--with-edges"])
@pytest.mark.parametrize("to", ["asked.tsv", "link.tsv"])
def test_an_input_is_not_overwritten(shared, flag, to):
    Path("asked.tsv").write_text("n1\tr0\tn2\n")
    Path("link.tsv").symlink_to("asked.tsv")
    assert "the input" in refusal("predict", shared / "model1", flag, "asked.tsv", to=to)
    assert Path("asked.tsv").read_text() == "n1\tr0\tn2\n"


def test_edges_in_a_named_format(shared):
    Path("lists.txt").write_text("n1 n2 n3\nn4 n5\n")
    write_edges("e.tsv", [("n1", "n2"), ("n1", "n3"), ("n4", "n5")])
    model = shared / "model1"
    listed = gemb("predict", model, edges="lists.txt", format="adjlist", relation="r0")["results"]
    assert len(listed) == 3
    assert listed == gemb("predict", model, edges="e.tsv", relation="r0")["results"]


def test_one_query_has_the_columns_of_many(shared):
    words = "predict", shared / "model1", "--relation", "r0", "--top", 1, "--head", "n1"
    (one,), many = gemb(*words)["results"], gemb(*words, head="n2")["results"]
    assert one == many[0] and (one["head"], one["relation"]) == ("n1", "r0")
