"""`gemb.train` and a loaded model, against the commands and the stored files."""

import gc
import inspect
import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gemb
from tests import support


@pytest.fixture(scope="module")
def log():
    """Users and items share their numbers, and the items' are past the range of a float."""
    edges = support.community_edges(60, 500, relations=1)
    pairs = [(int(head[1:]), int(tail[1:])) for head, _, tail in edges]
    frame = pd.DataFrame([*pairs, (7, 2**62 + 1)], columns=["user", "item"])
    return frame.assign(note="unused")[["note", "item", "user"]]


@pytest.fixture(scope="module")
def model(log):
    return gemb.train(log, head="user", tail="item", bipartite=True, dim=16, epochs=3)


def as_text(table):
    ids = {"node", "query", "head", "tail"}
    fields = [each.with_type(pa.string()) if each.name in ids else each for each in table.schema]
    return table.cast(pa.schema(fields))


def test_integers_come_back_as_integers(model, log):
    assert sorted(model.names) == sorted([*set(log.user), *set(log.item)])
    later = gemb.load(model.path.parent)
    assert later.graph == model.graph.resolve()
    items = later.to_arrow(type="tail")["node"]
    assert items.type == pa.int64() and set(items.to_pylist()) == set(log.item)
    answers = model.predict(head=[7.0, np.int64(8)], top=5, exclude="train").to_pandas()
    assert list(answers["head"]) == [7] * 5 + [8] * 5 and set(answers["node"]) <= set(log.item)
    assert answers.merge(log, left_on=["head", "node"], right_on=["user", "item"]).empty
    assert model.predict(head=[7]).column_names == list(answers)
    assert gemb.load(model, integer_ids=False).predict(head=7)["node"].type == pa.string()


def test_what_a_user_has_is_left_out_unless_it_is_asked_for(model, log):
    owned = set(log.item[log.user == 7])
    assert not owned & set(model.predict(head=7, top=20)["node"].to_pylist())
    assert owned & set(model.predict(head=7, top=20, exclude="none")["node"].to_pylist())


def test_a_model_answers_on_when_its_night_is_deleted(shared):
    for name in ("graph6", "model6"):
        shutil.copytree(shared / name, f"night/{name}")
    expected = gemb.load("night/model6").predict(head="n1", relation="r0")
    model = gemb.load("night/model6")
    shutil.rmtree("night")
    assert model.predict(head="n1", relation="r0") == expected
    assert len(model.to_arrow()) == 200


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_fork_while_another_thread_asks(model):
    expected, done = model.predict(head=7), threading.Event()

    def ask():
        while not done.is_set():
            model.predict(all=True)

    with ThreadPoolExecutor(1) as pool:
        asking, codes = pool.submit(ask), []
        for _ in range(3):
            if not (child := os.fork()):
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(20)
                try:
                    os._exit(model.predict(head=7) != expected)
                finally:
                    os._exit(2)
            codes.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        done.set()
        asking.result()
    assert codes == [0, 0, 0]


def test_each_type_keeps_its_own_kind_of_id(log):
    log.assign(item=log.item.astype(str))[["user", "item"]].to_parquet("log.parquet")
    support.gemb("partition", "--edges", "user:buys:item=log.parquet", out="graph")
    support.gemb("train-embeddings", "graph", dim=16, epochs=1, out="model")
    model = gemb.load("model")
    assert model.types == ["item", "user"] and {7, "7"} <= set(model.names)
    kinds = {
        "head": model.predict(all=True, top=1).schema,
        "tail": model.predict(tail=["7", "8"]).schema,
        "edges": model.predict(edges=log[["user", "item"]]).schema,
    }
    number, text = pa.int64(), pa.string()
    assert [kinds["head"].field(name).type for name in ("head", "node")] == [number, text]
    assert [kinds["tail"].field(name).type for name in ("tail", "node")] == [text, number]
    assert [kinds["edges"].field(name).type for name in ("head", "tail")] == [number, text]


@pytest.mark.parametrize(("first", "expected"), [("7", 7), ("007", "007"), ("0x7", "0x7")])
def test_ids_of_a_text_file_become_integers_on_request_if_no_digit_is_lost(first, expected):
    edges = support.write_edges("e.tsv", [(first, 1), (1, 2), (2, first)])
    support.gemb("partition", edges, out="graph")
    support.gemb("train-embeddings", "graph", dim=16, epochs=1, out="model")
    assert first in gemb.load("model").names
    assert expected in gemb.load("model", integer_ids=True).names


def test_vectors_are_the_stored_ones(shared):
    model, stored = gemb.load(shared / "model6"), support.named_vectors(shared / "model6")
    assert model.names == list(stored) and model.vectors().dtype == np.float32
    assert np.array_equal(model.vectors(), list(stored.values()))
    asked = ["n9", "n1", "n9"]
    for names in (asked, pd.Series(asked), pl.Series(asked), pa.array(asked), np.array(asked)):
        assert np.array_equal(model.vectors(names), [stored[name] for name in asked])
    assert np.array_equal(model.vectors("n9"), stored["n9"])
    assert model.vectors([]).shape == (0, 16)


def test_tables_are_those_that_the_commands_write(model, log):
    support.gemb("export", model.path, to="v.parquet")
    assert as_text(model.to_arrow()).to_pydict() == pq.read_table("v.parquet").to_pydict()
    log[["user", "item"]].to_parquet("edges.parquet")
    for flags in ({"head": 7}, {"near": 7, "side": "tail"}, {"all": True, "graph": model.graph}):
        support.gemb("predict", model.path, to="a.parquet", top=3, **flags)
        assert as_text(model.predict(top=3, **flags)) == pq.read_table("a.parquet")
    support.gemb("predict", model.path, edges="edges.parquet", to="a.parquet")
    assert as_text(model.predict(edges=log[["user", "item"]])) == pq.read_table("a.parquet")


def test_a_new_user_is_embedded_and_answered_as_by_the_commands(model):
    new = pd.DataFrame({"user": [900, 900, 900], "item": [11, 12, 13]})
    new.to_parquet("new.parquet")
    support.gemb("embed", model.path, edges="new.parquet", to="v.parquet")
    vectors = model.embed(new)
    assert vectors["node"].to_pylist() == [900]
    assert as_text(vectors).to_pydict() == pq.read_table("v.parquet").to_pydict()
    support.gemb("predict", model.path, with_edges="new.parquet", head=900, to="a.parquet")
    assert as_text(model.predict(head=900, with_edges=new)) == pq.read_table("a.parquet")


def test_errors_and_warnings_have_the_words_of_the_command(model):
    with pytest.raises(gemb.InputError) as caught:
        model.predict(head=12345)
    assert f"gemb: error: {caught.value}\n" == support.refusal("predict", model.path, head=12345)
    with pytest.raises(gemb.InputError, match="both sides"):
        model.vectors([7])
    with pytest.raises(gemb.InputError, match="is of kind graph"):
        gemb.load(model.graph)
    with pytest.warns(gemb.GembWarning, match="12345") as warned:
        assert len(model.predict(queries=pa.table({"head": [7, 12345]}), top=2)) == 2
    assert warned[0].filename == __file__


def test_the_keywords_of_a_model_are_those_of_the_commands():
    for method, function in ((gemb.Model.predict, gemb.predict), (gemb.Model.embed, gemb.embed)):
        _, *own = inspect.signature(method).parameters
        assert set(own) <= set(inspect.signature(function).parameters)


def test_a_model_stays_open_in_another_folder_and_serves_several_threads(shared, monkeypatch):
    monkeypatch.chdir(shared)
    model = gemb.load("model1")
    monkeypatch.chdir("/")
    names, before = [f"n{number}" for number in range(8)], pa.cpu_count()
    with ThreadPoolExecutor(4) as pool:
        tables = list(pool.map(lambda name: model.predict(near=name, threads=5), names))
    assert tables == [model.predict(near=name) for name in names] and pa.cpu_count() == before


@pytest.mark.slow
def test_the_files_of_a_model_without_out_go_with_it(log):
    (scratch := Path("scratch")).mkdir()
    flags = {"bipartite": True, "temp_dir": scratch, "model": "spectral"}
    model = gemb.train(log[["user", "item"]], **flags)
    assert model.path.is_relative_to(scratch.absolute())
    del model
    with pytest.raises(gemb.InputError, match="nobody"):
        gemb.train(log, head="nobody", tail="item", **flags)
    gc.collect()
    assert not list(scratch.iterdir())
