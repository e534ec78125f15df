"""A night that is fed by a command or an address, and delivers to both."""

import os
import sqlite3
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.support import ROOT, community_edges, gemb

# As in docs/recipes.md.
DUMP = """
import sqlite3, pandas as pd
pd.read_sql("SELECT head, tail FROM links", sqlite3.connect("shop.db")).to_parquet("edges.parquet")
"""
LOAD = """
import sqlite3, sys, pandas as pd
top = pd.read_parquet(sys.argv[1])
top.to_sql("answers", sqlite3.connect("shop.db"), if_exists="replace", index=False)
"""


@pytest.fixture(autouse=True)
def _recipes(s3):
    gemb("recipes", to="mk")


def make(recipe, *words, **variables):
    variables = {"OUT": "o", "DIM": 8, "EPOCHS": 1, **variables}
    words = ["make", "-f", f"mk/{recipe}.mk", *words, *(f"{k}={v}" for k, v in variables.items())]
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "MAKEFLAGS": ""}
    return subprocess.run(words, capture_output=True, text=True, env=environment)


@pytest.mark.slow
def test_a_database_feeds_a_night_and_gets_its_answers(s3):
    edges = pd.DataFrame(community_edges(), columns=["head", "relation", "tail"])
    edges.to_sql("links", database := sqlite3.connect("shop.db"))
    Path("dump.py").write_text(DUMP)
    Path("load.py").write_text(LOAD)
    night = {
        "EDGES": "edges.parquet",
        "TOP_K": 2,
        "TRAIN_FLAGS": "--model spectral --ignore-direction",
        "PUBLISH_TO": s3.at("answers") + s3.options,
        "AFTER": f'test -e up && PASSWORD=madeUp {sys.executable} load.py "$RESULTS/top.parquet"',
    }
    done = make("nightly", BEFORE=f"PASSWORD=madeUp {sys.executable} dump.py", **night)
    assert done.returncode and "AFTER failed with exit code 1" in done.stderr, done.stderr
    assert "madeUp" not in done.stdout + done.stderr
    names = ("top.parquet", "vectors.parquet")
    assert s3.objects() == {
        f"answers/{each}": Path("o/current", each).read_bytes() for each in names
    }
    Path("up").touch()
    assert make("nightly", **night).returncode == 0
    answers = pd.read_sql("SELECT * FROM answers", database)
    assert len(answers) == len(pd.read_parquet("o/current/top.parquet")) > 0
    Path("up").unlink()
    assert make("nightly", **night).returncode == 0


def test_a_failed_command_before_changes_nothing():
    night = {"EDGES": "later.csv", "BEFORE": "touch ran; exit 7"}
    make("nightly", "-n", **night)
    assert not Path("ran").exists()
    done = make("nightly", **night)
    assert done.returncode and "BEFORE failed with exit code 7" in done.stderr
    assert [each.name for each in Path("o").iterdir()] == [".lock"]


def test_a_changed_object_is_noticed(s3):
    def is_redone():
        done = make("embed", "o/graph/manifest.json", EDGES=s3.at("log/day=1") + s3.options)
        assert done.returncode == 0, done.stderr
        return " partition " in done.stdout

    text = "head,tail\n" + "".join(f"{head},{tail}\n" for head, _, tail in community_edges())
    s3.put("log/day=1/e.csv", text)
    assert is_redone() and not is_redone()
    s3.put("log/day=1/e.csv", text.replace("n1,", "n2,"))
    assert is_redone()


def test_bad_addresses_are_refused(s3):
    edges = s3.put("e.csv", b"a,b\n")
    for variables, said in (
        ({"EDGES": s3.at("none.csv")}, "does not exist"),
        ({"EDGES": "a:r:b=" + s3.signed("e.csv")}, "holds a credential"),
        ({"EDGES": edges, "TRAIN_FLAGS": f"--init {edges}?sig=madeUp"}, "holds a credential"),
        ({"EDGES": "https://me:madeUp@127.0.0.1/e.csv"}, "cannot open"),
        ({"EDGES": edges, "OUT": s3.signed("o")}, "local or shared disk"),
    ):
        done = make("nightly", **variables)
        assert done.returncode and said in done.stderr
        assert "madeUp" not in done.stdout + done.stderr
