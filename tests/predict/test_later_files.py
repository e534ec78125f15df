"""A model reads later files as its own were read."""

import shutil
from pathlib import Path

import pytest

from tests.partition.typed import FILMS, write
from tests.support import gemb, refusal

LOG = " / 1,2 / 2,3 / 3,1 / 4,1 / 4,2"


def trained(text, **flags):
    gemb("partition", write("log.csv", text), out="graph", **flags)
    gemb("train-embeddings", "graph", dim=4, epochs=1, out="model")
    shutil.rmtree("graph")


def answers(**flags):
    summary = gemb("predict", "model", exclude="none", **flags)
    assert summary["warnings"] == []
    return sorted(row["node"] for row in summary["results"])


@pytest.mark.parametrize(
    ("header", "columns"), [("article,reader", "head=reader,tail=article"), ("", "tail,head")]
)
def test_the_log_itself_leaves_out_its_own_edges(header, columns):
    trained(header + LOG, bipartite=True, columns=columns)
    assert answers(head=1, exclude_edges="log.csv") == ["1", "2"]
    assert answers(head=1, exclude_edges=write("day.csv", "head,tail / 1,2")) == ["1", "3", "4"]
    if header:
        write("day.csv", "sku,readerId,type / 2,1,view")
        assert answers(head=1, exclude_edges="day.csv") == ["1", "3", "4"]
    assert answers(head=1, exclude_edges=write("none.csv", header)) == list("1234")


def test_a_file_that_could_be_in_either_order_is_questioned():
    trained("article,reader" + LOG, columns="head=reader,tail=article")
    write("day.csv", "1,2 / 2,3")
    message = refusal("predict", "model", head=1, exclude="none", exclude_edges="day.csv")
    assert "--columns tail,head or head,tail" in message


def test_the_encoding_and_the_titles_are_remembered():
    Path("log.csv").write_bytes("wer;was\nZoë;Café\nAnn;Café\nAnn;Tee\n".encode("cp1252"))
    gemb("partition", "log.csv", encoding="cp1252", header=True, bipartite=True, out="graph")
    gemb("train-embeddings", "graph", dim=4, epochs=1, out="model")
    Path("day.csv").write_bytes("was;wann;wer\nTee;heute;Zoë\n".encode("cp1252"))
    assert answers(head="Zoë", exclude_edges="day.csv") == ["Café"]
    Path("who.csv").write_bytes("wer\nZoë\n".encode("cp1252"))
    assert answers(queries="who.csv") == ["Café", "Tee"]


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    folder = tmp_path_factory.mktemp("films")
    write(folder / "n.csv", "film_id,title / 1,Salt / 2,Moon")
    edges = [f"--edges=user:rates:film={FILMS / 'ratings.csv'}"]
    gemb("partition", *edges, nodes=f"film={folder / 'n.csv'}", out=folder / "graph")
    gemb("train-embeddings", folder / "graph", dim=8, epochs=1, out=folder / "model")
    return folder / "model"


def test_new_edges_may_name_films_by_title(films):
    by_id, by_title = (
        gemb("predict", films, with_edges=write("new.csv", f"film,user / {a},new / {b},new"))
        for a, b in ((1, 2), ("Salt", "Moon"))
    )
    assert by_id == by_title and by_id["new_nodes"] == 1


def test_queries_may_be_headed_by_a_type(films):
    def results(text):
        return gemb("predict", films, queries=write("q.csv", text), top=2)["results"]

    assert results("film_id / 1 / 2") == results("tail / 1 / 2")
    assert results(",user_id,note / 0,1.0,x / 1,2.0,y / (2 rows)") == results("head / 1 / 2")


def test_an_unknown_relation_lists_the_known_ones(films):
    assert "'rates'" in refusal("predict", films, head=1, relation="buys")


def test_a_fit_remembers_its_columns():
    rows = "".join(f" / {n};{n % 2},5;x;{'ab'[n % 2]}" for n in range(20))
    write("d.csv", "customer_id;size;note;outcome" + rows + " / 20;;x;a")
    assert "--label-columns" in refusal("optimize-qn", "d.csv", out="fit")
    flags = {"label_columns": "label=outcome", "feature_columns": "size", "drop_incomplete": True}
    assert gemb("optimize-qn", "d.csv", out="fit", **flags)["incomplete_rows"] == 1
    write("new.csv", "outcome,size / a,0.4 / b,1.6")
    assert gemb("evaluate", "fit", data="new.csv")["accuracy"] == 1
    assert "is none" in refusal("optimize-qn", "d.csv", labels="new.csv", out="fit")


def test_queries_may_have_a_column_of_remarks():
    trained("user,item" + LOG)
    asked = write("q.csv", "head,Remarks / 1,checked")
    assert answers(queries=asked) == answers(head=1)
