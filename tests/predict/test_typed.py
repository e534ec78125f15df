"""Answers of the right type, and nodes by their readable names."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stages.predict.search import Search
from tests.support import (
    file_of,
    gemb,
    reference_scores,
    refusal,
    relation_names,
    vectors,
    write_edges,
)

SIZES = {"film": 40, "genre": 4, "user": 60}


def random_pairs(heads, tails, count, seed):
    rng = np.random.default_rng(seed)
    every = [(n % heads, n % tails) for n in range(max(heads, tails))]
    return sorted({*every, *map(tuple, rng.integers([heads, tails], size=(count, 2)).tolist())})


RATES, HAS = random_pairs(60, 40, 300, 0), random_pairs(40, 4, 10, 1)


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    """Each type counts from 0. Films 1 and 2 share a title, and two titles are numbers."""
    folder = tmp_path_factory.mktemp("films")
    titles = {1: "Dune", 2: "Dune", 3: "5", 5: "1917", 4: "=Heat", 6: "The Long Winter"}
    rows = [(film, "film", titles.get(film, f"Film {film}")) for film in range(40)]
    nodes = write_edges(folder / "nodes.tsv", [("node", "type", "name"), *rows])
    files = {"user:rates:film": RATES, "film:has:genre": HAS}
    edges = [
        f"--edges={key}={write_edges(folder / f'{len(pairs)}.tsv', pairs)}"
        for key, pairs in files.items()
    ]
    gemb("partition", *edges, nodes=nodes, partitions=3, out=folder / "graph")
    gemb("train-embeddings", folder / "graph", dim=8, epochs=2, out=folder / "model")
    return folder


@pytest.fixture(scope="module")
def drugs(tmp_path_factory):
    """One name space. A drug `affects` both genes and diseases."""
    folder = tmp_path_factory.mktemp("drugs")
    kinds = {"c": "drug", "g": "gene", "d": "disease"}
    rows = [(f"{key}{n}", kind, f"{kind} {n}") for key, kind in kinds.items() for n in range(15)]
    rows = [(node, kind, "Insulin" if node in ("c1", "g1") else name) for node, kind, name in rows]
    nodes = write_edges(folder / "nodes.tsv", [("id", "kind", "name"), *rows])
    edges = [
        (f"c{head}", relation, f"{key}{tail}")
        for seed, (relation, key) in enumerate(
            [("affects", "g"), ("affects", "d"), ("treats", "d")]
        )
        for head, tail in random_pairs(15, 15, 30, seed)
    ]
    gemb("partition", write_edges(folder / "e.tsv", edges), nodes=nodes, out=folder / "graph")
    gemb("train-embeddings", folder / "graph", dim=8, epochs=2, out=folder / "model")
    return folder


def nodes_of(folder):
    return pd.read_parquet(file_of(folder / "model", "nodes"))


def number(folder, kind, node):
    table = nodes_of(folder)
    return table.index[(table["type"] == kind) & (table["node"] == node)][0]


def ranked(folder, scores, kinds, top, left_out=()):
    table = nodes_of(folder).assign(score=scores).drop(list(left_out))
    best = table[table["type"].isin(kinds)].sort_values("score", ascending=False)[:top]
    return [(row.node, row.type, pytest.approx(row.score, abs=1e-5)) for row in best.itertuples()]


def found(folder, **flags):
    rows = gemb("predict", folder / "model", **flags)["results"]
    return [(row["node"], row["type"], row["score"]) for row in rows]


def link_scores(folder, kind, node, relation, reverse=False):
    relation = relation_names(folder / "model").index(relation)
    return reference_scores(folder / "model", number(folder, kind, node), relation, reverse)


def test_answers_have_the_relations_type(films):
    scores = link_scores(films, "user", "7", "rates")
    seen = [number(films, "film", str(film)) for user, film in RATES if user == 7]
    flags = {"top": 99, "graph": films / "graph"}
    expected = ranked(films, scores, ["film"], 99, seen)
    assert found(films, head="7", relation="rates", **flags) == expected
    # Each of these says the same, since a user heads only one relation.
    assert found(films, head="user:7", **flags) == expected
    assert found(films, head="7", type="film", **flags) == expected
    scores = link_scores(films, "genre", "2", "has", reverse=True)
    seen = [number(films, "film", str(film)) for film, genre in HAS if genre == 2]
    assert found(films, tail="2", relation="has", **flags) == ranked(
        films, scores, ["film"], 99, seen
    )


def test_type_narrows_neighbours(films):
    table, own = vectors(films / "model").astype(np.float64), number(films, "film", "6")
    unit = table / np.linalg.norm(table, axis=1, keepdims=True)
    cosines = unit @ unit[own]
    assert found(films, near="The Long Winter", top=30) == ranked(films, cosines, SIZES, 30, [own])
    assert found(films, near="film:6", type="genre") == ranked(films, cosines, ["genre"], 10)
    assert found(films, near="6", type="film") == ranked(films, cosines, ["film"], 10, [own])


def test_the_result_says_which_node_was_meant(films):
    result = gemb("predict", films / "model", "--tail=5", "--tail=film:=Heat", relation="rates")
    assert result["asked"] == [
        {"node": "5", "type": "film", "name": "1917"},
        {"node": "4", "type": "film", "name": "=Heat"},
    ]
    gemb("predict", films / "model", head="user:1", top=40, to="out.csv")
    assert '"\'=Heat"' in Path("out.csv").read_text()


@pytest.mark.parametrize(
    ("flags", "parts"),
    [
        ({"near": "Dune"}, ["fits 2 nodes", "'film:1'", "'film:2'"]),
        ({"near": "1"}, ["fits 3 nodes", "'film:1' (Dune)", "'genre:1'", "'user:1'"]),
        ({"near": "the long wintre"}, ["did you mean 'The Long Winter'?"]),
        ({"near": "film:Winter"}, ["did you mean 'The Long Winter'?"]),
        ({"head": "Film 9", "relation": "rates"}, ["type 'film'", "which end"]),
        ({"near": "Film 9", "type": "Film"}, ["did you mean 'film'?"]),
        ({"near": "Film 9", "type": "planet"}, ["'film', 'genre', 'user'"]),
        ({"head": "1", "relation": "rates", "type": "genre"}, ["give one of 'film'"]),
        ({"all": True, "relation": "rates", "type": "genre"}, ["joins no node"]),
        ({"all": True}, ["give --relation"]),
    ],
)
def test_unclear_questions(films, flags, parts):
    message = refusal("predict", films / "model", **flags)
    assert all(part in message for part in parts), message


def test_a_file_may_give_types_and_readable_names(films):
    write_edges("q.tsv", [("node", "type"), ("1", "user"), ("Film 9", "film"), ("Film 9", "film")])
    expected = found(films, near="user:1") + 2 * found(films, near="film:9")
    assert found(films, queries="q.tsv") == expected
    for name, text in (("q.txt", "Film 9\nFilm 8\n"), ("q.csv", 'name\r\n"Film 9"\r\nFilm 8\r\n')):
        Path(name).write_text(text)
        assert found(films, queries=name) == found(films, near="film:9") + found(
            films, near="film:8"
        )
    write_edges("q.tsv", [("node",), ("Film 9",), ("Dune",)])
    assert "q.tsv, line 3: 'Dune' fits 2" in refusal("predict", films / "model", queries="q.tsv")


def test_in_a_file_a_number_is_an_id(films):
    write_edges("q.tsv", [("node",), ("1917",), ("film:1917",)])
    result = gemb("predict", films / "model", queries="q.tsv")
    assert result["unknown"] == 1 and {row["query"] for row in result["results"]} == {"film:1917"}
    assert found(films, queries="q.tsv") == found(films, near="1917") == found(films, near="film:5")


def test_all_nodes_of_a_type(films):
    gemb("predict", films / "model", all=True, type="user", top=3, to="a.parquet")
    table = pd.read_parquet("a.parquet")
    assert len(table) == 180 and set(table["relation"]) == {"rates"}
    assert set(zip(table["head_type"], table["type"], strict=True)) == {("user", "film")}
    assert table[table["head"] == "7"]["node"].tolist() == [
        node for node, _, _ in found(films, head="user:7", top=3)
    ]
    rows = gemb("predict", films / "model", all=True, type="film", relation="rates")["results"]
    assert {(row["tail_type"], row["type"]) for row in rows} == {("film", "user")}
    result = gemb("predict", films / "model", all=True, type="film", neighbours=True)
    assert {(row["query_type"], row["type"]) for row in result["results"]} == {("film", "film")}
    assert "--neighbours" in refusal("predict", films / "model", all=True, type="film")


def test_edges_are_read_by_their_relations_types(films):
    write_edges("e.tsv", [("1", "rates", "Film 9"), ("1", "has", "1"), ("1", "has", "9")])
    rows = gemb("predict", films / "model", edges="e.tsv", columns="head,relation,tail")["results"]
    assert [(row["head_type"], row["node"], row["type"], row["name"]) for row in rows] == [
        ("user", "9", "film", "Film 9"),
        ("film", "1", "genre", None),
        ("film", None, None, None),
    ]
    expected = [
        link_scores(films, "user", "1", "rates")[number(films, "film", "9")],
        link_scores(films, "film", "1", "has")[number(films, "genre", "1")],
    ]
    assert [row["score"] for row in rows[:2]] == pytest.approx(expected, abs=1e-5)
    assert rows[2]["score"] is None


def test_several_types_of_answer_are_ranked_apart(drugs):
    scores = link_scores(drugs, "drug", "c1", "affects")
    diseases, genes = (ranked(drugs, scores, [kind], 4) for kind in ("disease", "gene"))
    result = gemb(
        "predict", drugs / "model", head="Insulin", relation="affects", top=4, exclude="none"
    )
    assert [
        (row["node"], row["type"], row["score"]) for row in result["results"]
    ] == diseases + genes
    assert [row["rank"] for row in result["results"]] == [1, 2, 3, 4] * 2
    # Only `affects` leads to genes.
    assert found(drugs, head="Insulin", type="gene", top=4, exclude="none") == genes
    assert "'affects', 'treats'" in refusal("predict", drugs / "model", head="Insulin")
    assert "'c1' (drug), 'g1' (gene)" in refusal("predict", drugs / "model", near="Insulin")


def test_a_fit_labels_the_other_nodes_of_its_type(films):
    labels = [(film, "film", "ab"[film % 2], "train" if film else "unused") for film in range(30)]
    write_edges("labels.tsv", [("node", "type", "label", "split"), *labels])
    flags = {"data": films / "model", "to": "out.parquet"}
    gemb("optimize-qn", films / "model", labels="labels.tsv", out="fit")
    gemb("predict", "fit", **flags)
    everyone = pd.read_parquet("out.parquet")
    assert everyone[["node", "type", "name"]].equals(nodes_of(films)[["node", "type", "name"]])

    gemb("predict", "fit", labels="labels.tsv", unlabelled=True, **flags)
    rest = everyone[(everyone["type"] == "film") & (everyone["node"].astype(int) >= 30)]
    table = pd.read_parquet("out.parquet")
    assert table[["name", "prediction"]].equals(rest[["name", "prediction"]].reset_index(drop=True))
    assert gemb("predict", "fit", type="genre", **flags)["rows"] == 4
    assert "--labels" in refusal("predict", "fit", unlabelled=True, **flags)

    gemb("export", films / "model", to="vectors.parquet")
    gemb("predict", "fit", data="vectors.parquet", to="out.parquet")
    columns = ["node", "type", "name", "prediction"]
    assert pd.read_parquet("out.parquet")[columns].equals(everyone[columns])


def test_a_header_of_types_tells_the_relation_and_the_ends(films):
    write_edges("seen.tsv", [("film", "user", "stars"), *((film, user, 5) for user, film in RATES)])
    flags = {"all": True, "type": "user"}
    assert found(films, exclude_edges="seen.tsv", **flags) == found(
        films, graph=films / "graph", **flags
    )
    rows = gemb("predict", films / "model", edges="seen.tsv", graph=films / "graph")["results"]
    assert {(row["relation"], row["known"], row["stars"]) for row in rows} == {("rates", True, "5")}


def test_neighbours_of_all_types_take_one_pass(films, monkeypatch):
    searched, exact = [], Search.exact

    def counted(self, batch):
        searched.append(batch.types)
        return exact(self, batch)

    monkeypatch.setattr(Search, "exact", counted)
    gemb("predict", films / "model", all=True, neighbours=True, top=1)
    assert searched == [range(3)]
