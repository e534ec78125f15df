"""No warning is hidden, no flag's value is dropped, and a user's text stays text."""

import csv
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import call, community_edges, gemb, refusal, write_edges

ESCAPE = "\x1b]0;owned\x07"


def test_quiet_hides_progress_and_no_warning():
    edges = write_edges("e.tsv", [(f"u{n % 9}", f"i{n % 7}", n % 3) for n in range(60)])
    tied = {"columns": "head,tail,time", "split_by": "time", "holdout": 0.05}
    for _ in ("made", "reused"):
        code, _, said = call("partition", edges, **tied, quiet=True, out="graph")
        assert code == 0 and said.startswith("gemb: warning: ") and said.count("\n") == 1


@pytest.mark.parametrize("flags", ["--dim 4 --dim=8", "--out a --out b", "--init a --init b"])
def test_a_flag_of_one_value_is_not_given_two(shared, flags):
    words = flags.split()
    assert words[0] in refusal("train-embeddings", shared / "graph1", "--out=a", *words)
    assert not Path("a").exists()


def test_escape_codes_do_not_reach_the_terminal():
    edges = write_edges("e.tsv", [(f"u{n % 7}", f"{ESCAPE}{n % 5}") for n in range(30)])
    types = [f"u{n},user" for n in range(7)] + [f"{ESCAPE}{n},t{ESCAPE}" for n in range(5)]
    Path("nodes.csv").write_text("\n".join(["id,type", *types]))
    Path("q.csv").write_text(f"head,tail,{ESCAPE}\nu1,{ESCAPE}1,{ESCAPE}\n")
    for words in (
        ("partition", edges, "--nodes=nodes.csv", f"--out=g{ESCAPE}"),
        ("info", f"g{ESCAPE}"),
        ("info", f"missing{ESCAPE}"),
        ("train-embeddings", f"g{ESCAPE}", "--dim=4", "--epochs=1", f"--out=m{ESCAPE}"),
        ("predict", f"m{ESCAPE}", "--edges=q.csv"),
        ("predict", f"m{ESCAPE}", "--head=u1", "--exclude=none"),
        ("partition", f"--{ESCAPE}"),
    ):
        _, out, err = call(*words)
        assert out + err and not {"\x1b", "\x07"} & set(out + err), words
    assert gemb("info", f"m{ESCAPE}")["dim"] == 4


@pytest.mark.parametrize("cell", ["=1", "\t=1", " \t@SUM(1)", "\r-1+A1", "\uff1d1"])
def test_a_cell_is_no_formula(shared, cell):
    with Path("q.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows(
            [
                ("head", "relation", "tail", "note"),
                *[("n1", "r0", "n2", each) for each in (cell, "plain", "plain")],
            ]
        )
    gemb("predict", shared / "model1", edges="q.csv", to="a.csv")
    with Path("a.csv").open(newline="", encoding="utf-8-sig") as stream:
        assert next(csv.DictReader(stream))["note"].startswith("'")


def test_a_users_file_beside_an_export_stays():
    gemb("partition", write_edges("e.tsv", community_edges()), out="graph")
    gemb("train-embeddings", "graph", dim=4, epochs=1, out="model")
    Path("v.untrained.tsv").write_text("mine")
    gemb("export", "model", to="v.tsv")
    assert Path("v.untrained.tsv").read_text() == "mine"


@pytest.mark.parametrize("start", ["import gemb", "from gemb_cli.main import main; main()"])
def test_another_system_is_told_that_gemb_needs_linux(start):
    code = f"import sys; sys.platform = 'win32'; sys.modules['fcntl'] = None; {start}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode and "needs Linux" in done.stderr.splitlines()[-1]
