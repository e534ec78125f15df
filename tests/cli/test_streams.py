"""Closed streams, poor locales and odd paths give one line at most, and lose no work."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support import call, command, gemb, write_edges


def shell(words, redirection="", **options):
    line = f"exec {shlex.join(words)} {redirection}"
    return subprocess.run(["sh", "-c", line], capture_output=True, text=True, **options)


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full", "<&- 2>&-"])
def test_the_work_goes_on_without_stderr(shared, redirection):
    # The idle seed makes a warning.
    words = command("order", shared / "graph6", strategy="row", seed=1, json=True, out="o")
    done = shell(words, redirection)
    assert done.returncode == 0 and done.stdout.startswith('{"strategy"')
    assert shell(command("info", "nowhere"), redirection).returncode == 2


def test_pipes_that_nobody_reads(shared):
    unread, pipe = os.pipe()
    os.close(unread)
    words = command("order", shared / "graph6", strategy="row", seed=1, out="o")
    assert subprocess.run(words, stdout=subprocess.DEVNULL, stderr=pipe).returncode == 0
    done = subprocess.run(command("info", shared / "graph6"), stdout=pipe, stderr=subprocess.PIPE)
    os.close(pipe)
    assert (done.returncode, done.stderr.count(b"\n")) == (1, 1)


def test_a_closed_stdout_fails_only_a_command_that_has_something_to_print(shared):
    for words in (command("info", shared / "graph1"), command("--help")):
        done = shell(words, ">&-")
        assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    assert shell(command("info", shared / "graph1", quiet=True), ">&-").returncode == 0


def test_names_in_an_ascii_locale():
    gemb("partition", write_edges("e.tsv", [("é", "ü"), ("ü", "é")]), out="graph")
    gemb("train-embeddings", "graph", epochs=1, out="model")
    done = shell(command("predict", "model", near="é"), env=os.environ | {"LC_ALL": "C"})
    assert done.returncode == 0 and "ü" in done.stdout, done.stderr


@pytest.mark.parametrize(
    "line",
    [
        "partition {odd}/e.tsv --out graph",
        "partition {shared}/edges.tsv --out {odd}/graph",
        "order {shared}/graph1 --plot {odd}/p.png --out {odd}/order",
        "train-embeddings {shared}/graph1 --epochs 1 --validate --out {odd}/model",
        "evaluate {shared}/model1 --graph {shared}/graph1 --out {odd}/scores",
        "export {shared}/model1 --to {odd}/v.parquet",
        "export {odd}/linked --to v.parquet",
        "report {odd}/linked --to {odd}/r.html",
        "optimize-qn {shared}/model1 --labels {odd}/labels.tsv --out {odd}/fit",
    ],
)
def test_a_path_that_is_not_utf_8(shared, line):
    (odd := Path(os.fsdecode(b"caf\xe9"))).mkdir()
    write_edges(odd / "e.tsv", [(1, 2), (2, 3)])
    write_edges(odd / "labels.tsv", [(f"n{number}", number % 2) for number in range(20)])
    (odd / "linked").mkdir()
    for path in (shared / "model1").iterdir():
        (odd / "linked" / path.name).symlink_to(path)
    code, _, err = call(*line.format(odd=odd, shared=shared).split(), quiet=True)
    # Arrow opens no such path.
    assert (code, err) == (0, "") or (code, err.count("\n"), "rename it" in err) == (2, 1, True)
