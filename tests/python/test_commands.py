"""The commands as functions: the same results and the same words as in the shell."""

import ast
import inspect
import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import gemb
from gemb._declared import COMMANDS, keywords_of
from gemb._running import _words
from gemb._stubs import stubs
from gemb._values import Texts
from stages.core.runtime.job import Job
from stages.core.storage.fields import Identity
from stages.core.storage.store import open_output
from tests import support
from tests.fitting import classification, write_libsvm


def words_of(function, *arguments, **keywords):
    bound = inspect.signature(function).bind(*arguments, **keywords)
    return _words(function.__name__, {**bound.arguments, "quiet": False}, Texts())


def test_the_stubs_follow_the_declarations():
    written = Path(gemb.__file__).with_name("commands.pyi").read_text()
    assert ast.dump(ast.parse(written)) == ast.dump(ast.parse(stubs())), "run `make stubs`"


@pytest.mark.parametrize("name", COMMANDS)
def test_each_keyword_is_spelt_as_a_flag_of_the_help(name):
    shown = support.call(name.replace("_", "-"), "--help")[1]
    assert list(inspect.signature(getattr(gemb, name)).parameters) == list(keywords_of(name))
    for keyword, flag in keywords_of(name).items():
        for value in (True, False) if flag.kind is bool else ("x",):
            words = _words(name, {keyword: value}, Texts())
            assert {word.partition("=")[0] for word in words[1 : words.index("--")]} <= {
                *shown.split()
            }


def test_an_unknown_keyword_is_refused(shared):
    with pytest.raises(TypeError, match="holdot"):
        gemb.partition("e.tsv", out="g", holdot=0.1)
    with pytest.raises(TypeError, match="to"):
        gemb.load(shared / "model1").predict(near="n1", to="a.csv")


def test_values_are_spelt_as_the_flags_take_them():
    tried = {"n3": [0.01, 0.1], "model": "rotate"}
    assert words_of(gemb.tune, Path("-g"), out="m", max_time="1m", try_=tried, force=False) == [
        *("tune", "--json", "--out=m", "--max-time=1m"),
        *("--try=n3=0.01,0.1", "--try=model=rotate", "--", "-g"),
    ]
    asked = np.array([7, 8])
    assert words_of(gemb.predict, "m", head=asked, header=False)[2:-2] == [
        *("--head=7", "--head=8", "--no-header")
    ]
    typed = {"user:rates:film": "a.csv"}
    layouts = {"rates": {"head": "u", "tail": "f"}}
    assert words_of(gemb.partition, typed, out="g", columns_of=layouts)[2:] == [
        *("--edges=user:rates:film=a.csv", "--out=g", "--columns-of=rates=head=u,tail=f", "--")
    ]


def test_a_table_gives_the_graph_that_its_file_gives():
    frame = pd.DataFrame(support.community_edges(), columns=["head", "relation", "tail"])
    expected = support.gemb("partition", support.write_edges("e.tsv", frame.values), out="file")
    parts = [
        frame[:900].sample(frac=1, random_state=0).astype({"relation": "category"}),
        pl.from_pandas(frame[900:1500]).with_columns(pl.col("relation").cast(pl.Categorical)),
        pa.Table.from_pandas(frame[1500:]),
    ]
    result = gemb.partition(parts, out="tables", temp_dir="scratch")
    assert {**result, "columns": None} == {**expected, "columns": None}
    assert support.named_edges("tables") == support.named_edges("file")
    assert not list(Path("scratch").iterdir())


def test_an_error_has_the_words_of_the_command():
    with pytest.raises(gemb.InputError) as caught:
        gemb.info("nowhere")
    assert f"gemb: error: {caught.value}\n" == support.refusal("info", "nowhere")
    with pytest.raises(gemb.InputError, match=r"^the table `edges`, row 2: the tail is missing"):
        gemb.partition(pl.DataFrame({"head": [1, 2], "tail": [3, None]}), out="g")


def test_a_failed_gate_carries_the_result(shared):
    with pytest.raises(gemb.GateError, match=r"below --min 0\.99") as caught:
        gemb.evaluate(shared / "model1", graph=shared / "graph1", min={"mrr": 0.99})
    expected = support.gemb("evaluate", shared / "model1", graph=shared / "graph1")
    assert (caught.value.result["mrr"], caught.value.exit_code) == (expected["mrr"], 3)


def test_a_busy_output_has_its_own_error(shared):
    with (
        open_output(Path("o"), "order", Identity({}, {}), {}, Job()),
        pytest.raises(gemb.LockedError),
    ):
        gemb.order(shared / "graph1", out="o")


def test_warnings_point_at_the_callers_line_and_progress_is_shown_on_request(capsys):
    frame = pd.DataFrame({"head": ["a", "b"], "tail": ["b", "c"]})
    with pytest.warns(gemb.GembWarning, match="--header has no effect") as caught:
        result = gemb.partition(frame, out="g", header=True)
    assert [str(each.message) for each in caught] == result["warnings"]
    assert caught[0].filename == __file__ and capsys.readouterr() == ("", "")
    gemb.partition(frame, out="g", quiet=False)
    assert "plan:" in capsys.readouterr().err


@pytest.mark.slow
def test_workers_start_ranks():
    data = write_libsvm("data.svm", *classification(40, 2))
    assert gemb.optimize_qn(data, workers=2, out="fit")["workers"] == 2


@pytest.mark.slow
def test_train_cuts_the_graph_for_its_workers():
    frame = pd.DataFrame(support.community_edges(), columns=["head", "relation", "tail"])
    assert gemb.train(frame, dim=16, epochs=1, workers=2).summary["workers"] == 2


@pytest.mark.parametrize(
    "number", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)]
)
def test_training_stops_at_a_checkpoint_when_its_caller_does(shared, number):
    code = (
        "import gemb, signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        f"gemb.train_embeddings({str(shared / 'graph1')!r}, dim=16, epochs=10000, validate=True, "
        "out='m', quiet=False)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code], stderr=subprocess.PIPE, text=True
    ) as caller:
        assert any("epoch 1" in line for line in caller.stderr)
        (child,) = Path(f"/proc/{caller.pid}/task/{caller.pid}/children").read_text().split()
        ended = os.pidfd_open(int(child))
        caller.send_signal(number)
        assert ("KeyboardInterrupt" in caller.stderr.read()) == (number == signal.SIGINT)
    assert select.select([ended], [], [], 60)[0]
    assert Path("m/checkpoint.json").exists() and not Path("m/manifest.json").exists()
