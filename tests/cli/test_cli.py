import contextlib
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, call, command, gemb, refusal

COMMANDS = [
    "partition",
    "order",
    "sample-quantize",
    "train-embeddings",
    "optimize-qn",
    "gossip-avg",
    "evaluate",
    "export",
    "predict",
    "info",
    "report",
    "recipes",
    "prune",
    "fingerprint",
    "publish",
]


def imported(*words, **flags):
    python, *rest = command(*words, **flags)
    done = subprocess.run(
        [python, "-X", "importtime", *rest], capture_output=True, text=True, check=True
    )
    return {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


def test_each_command_imports_only_what_it_needs(shared, attributed):
    assert not {"numpy", "numba", "torch"} & (
        imported("--help") | imported("info", shared / "model1")
    )
    light = imported("partition", shared / "edges.tsv", out="g") | imported("order", "g", out="o")
    assert "pyarrow" in light and not {"numba", "torch"} & light
    assert "torch" not in imported("sample-quantize", attributed / "links", epochs=1, out="b")
    assert "torch" not in imported("train-embeddings", "g", epochs=1, device="cpu", out="m")


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example(name):
    code, out, _ = call(name, "--help")
    assert code == 0 and f"  gemb {name} " in out


def test_results_go_to_stdout_and_quiet_prints_nothing(shared):
    code, out, err = call("evaluate", shared / "model1", graph=shared / "graph1", per_relation=True)
    assert code == 0 and "mrr" in out and "r2" in out and err[:2] == "20" and "plan:" in err
    assert call("evaluate", shared / "model1", graph=shared / "graph1", quiet=True) == (0, "", "")


def test_info_lists_a_models_settings(shared):
    gemb("train-embeddings", shared / "graph1", lr=0.25, n3=0.002, epochs=0, out="model")
    lines = call("info", "model")[1].partition("\n\nsettings\n")[2].splitlines()
    assert {("lr", "0.25"), ("n3", "0.002")} <= {tuple(line.split()) for line in lines}


def test_a_terminal_gets_a_bar(shared):
    leader, follower = pty.openpty()
    words = command("train-embeddings", shared / "graph1", epochs=10**6, max_time="3s", out="model")
    shown = b""
    with subprocess.Popen(
        words, stdout=subprocess.DEVNULL, stderr=follower, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(follower)
        with contextlib.suppress(OSError):
            while data := os.read(leader, 4096):
                shown += data
    os.close(leader)
    assert process.returncode == 0 and "━".encode() in shown and b"edges/s" in shown


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["partitoin"], "partitoin"),
        (["partition", "e.tsv"], "--out"),
        (["order", "g", "--out", "o", "--strategy", "zigzag"], "zigzag"),
        (["order", "g", "--out", "o", "--memory", "4"], "512M"),
        (["train-embeddings", "g", "--out", "m", "--max-time", "soon"], "45m"),
    ],
)
def test_bad_usage_is_one_line(words, message):
    assert message in refusal(*words)


def test_a_full_stdout_fails_the_run(shared, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            command("info", shared / "graph1"), stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)


def test_kernels_are_cached_privately_without_a_home(tmp_path):
    def cache():
        code = "from stages.core.runtime import cache; print(cache.private_folder(), end='')"
        env = {"HOME": "/dev/null", "TMPDIR": str(tmp_path), "PYTHONPATH": str(ROOT)}
        return Path(subprocess.check_output([sys.executable, "-c", code], env=env, text=True))

    first = cache()
    assert first == cache() and first.parent == tmp_path and first.stat().st_mode & 0o77 == 0
    first.chmod(0o777)
    assert cache() != first
