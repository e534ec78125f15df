"""Training on real MPI ranks, which are killed, stopped, or given the wrong things."""

import fcntl
import json
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from benchmarks.ranks.simulated import train_simulated
from tests.fitting import MPIEXEC, ending, signal_rank, under_mpiexec
from tests.support import (
    ROOT,
    checksums,
    command,
    community_edges,
    gemb,
    refusal,
    start,
    write_edges,
)

FLAGS = {"dim": 8, "epochs": 2, "negatives": 16, "device": "cpu"}
# A checkpoint after every sync interval makes a small run slow enough to interrupt.
SLOWLY = {"checkpoint_every": "0.0001s", "quiet": True, "out": "model", **FLAGS}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A graph on which 2 ranks train while partitions travel, and their simulated model."""
    folder = tmp_path_factory.mktemp("runs")
    edges = write_edges(folder / "e.tsv", community_edges(20_000, 200_000))
    gemb("partition", edges, workers=2, out=folder / "graph")
    train_simulated(folder / "graph", folder / "model", 2, **FLAGS)
    return folder


def the_one_error(*words):
    done = subprocess.run([*MPIEXEC, *words], capture_output=True, text=True, timeout=120)
    assert "Traceback" not in done.stderr and done.stderr.count("gemb: error") == 1, done.stderr
    assert done.returncode == 2 and not Path("model/manifest.json").exists()
    return next(line for line in done.stderr.splitlines() if "gemb: error" in line)


@pytest.mark.slow
def test_ranks_under_mpiexec_give_the_simulations_bytes_on_a_typed_graph():
    medicine = ROOT / "sample_data/medicine"
    typed = {"nodes": medicine / "nodes.tsv", "holdout": 0.05, "workers": 3}
    gemb("partition", medicine / "edges.tsv", out="graph", **typed)
    flags = {**FLAGS, "epochs": 3, "patience": 2}
    expected = train_simulated(Path("graph"), Path("simulated"), 3, **flags)
    done = under_mpiexec(3, "train-embeddings", "graph", json=True, out="model", **flags)
    result = json.loads(done.stdout)
    assert (done.returncode, done.stderr.count("epoch 1/3"), result["workers"]) == (0, 1, 3)
    assert checksums("model") == checksums("simulated")
    assert all(result[key] == expected[key] for key in ("loss", "bytes_sent", "valid_mrr"))
    assert gemb("train-embeddings", "graph", workers=3, out="model", **flags)["reused"]


@pytest.mark.parametrize(
    ("rank", "number", "exit_code", "message"),
    [
        (1, signal.SIGKILL, 1, "rank 1 "),
        pytest.param(0, signal.SIGKILL, 1, "rank 0 ", marks=pytest.mark.slow),
        pytest.param(1, signal.SIGSTOP, 1, "rank 1 was silent for 3 s", marks=pytest.mark.slow),
        pytest.param(0, signal.SIGSTOP, 1, "rank 0 was silent for 3 s", marks=pytest.mark.slow),
        pytest.param(0, signal.SIGTERM, 143, "stopped after a checkpoint", marks=pytest.mark.slow),
    ],
)
def test_a_lost_rank_is_named_and_the_run_resumes_to_the_same_bytes(
    runs, rank, number, exit_code, message
):
    process = start("train-embeddings", runs / "graph", workers=2, timeout="3s", **SLOWLY)
    signal_rank("model", rank, number)
    code, _, err = ending(process)
    assert (code, err.count("\n")) == (exit_code, 1) and message in err
    with Path("model/.gemb-lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
    process = start("train-embeddings", runs / "graph", workers=2, json=True, out="model", **FLAGS)
    code, result, err = ending(process)
    assert (code, result["warnings"]) == (0, []) and "going on from" in err
    assert checksums("model") == checksums(runs / "model")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("graph", "rank 1: graph is another GRAPH"),
        pytest.param("code", "rank 1: its gemb is another version", marks=pytest.mark.slow),
        pytest.param("out", "rank 1: model is not the folder", marks=pytest.mark.slow),
        pytest.param("options", "rank 1: its options differ", marks=pytest.mark.slow),
    ],
)
def test_a_rank_that_sees_something_else_is_named(runs, shared, fault, message):
    Path("host").mkdir()
    Path("graph").symlink_to(runs / "graph")
    Path("host/graph").symlink_to(shared / "graph6" if fault == "graph" else runs / "graph")
    if fault == "code":
        for package in ("stages", "gemb_cli"):
            shutil.copytree(ROOT / package, Path("host", package))
        with Path("host/stages/train_embeddings/record.py").open("a") as source:
            source.write("# A later release.\n")
    words = command("train-embeddings", "graph", quiet=True, out="model", **FLAGS)
    second = [*words, "--seed=1"] if fault == "options" else words
    ranks = ["-n", "1", *words, ":", "-n", "1", "-wdir", str(Path("host").resolve()), *second]
    assert message in the_one_error(*ranks)


@pytest.mark.slow
def test_a_broken_link_ends_the_job(runs):
    words = command("train-embeddings", runs / "graph", timeout="2s", **SLOWLY)
    lossy = (
        "from gemb_cli.main import main; from stages.core.runtime.mpi.wire import Wire\n"
        "real = Wire.start_transfer\n"
        "def start(wire, sends, receives, background=False):\n"
        "    return real(wire, [] if background else sends, receives, background)\n"
        "Wire.start_transfer = start; main()"
    )
    line = [*MPIEXEC, "-n", "2", words[0], "-c", lossy, *words[3:]]
    done = subprocess.run(line, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and done.stderr.count("a link between two is broken") == 1


def test_other_families_train_alone():
    edges = [(head, tail) for head, _, tail in community_edges(relations=1)]
    gemb("partition", write_edges("e.tsv", edges), undirected=True, out="graph")
    summary = gemb("train-embeddings", "graph", model="spectral", dim=4, workers=2, out="m")
    assert "--workers has no effect on --model spectral" in summary["warnings"][0]


def test_a_launchers_processes_that_name_different_folders_need_workers_1(shared):
    first, second = (
        command("train-embeddings", shared / "graph1", dim=dim, epochs=1, out=f"m{dim}", quiet=True)
        for dim in (4, 8)
    )
    line = [*MPIEXEC, "-n", "1", *first, ":", "-n", "1", *second]
    refused = subprocess.run(line, capture_output=True, text=True, timeout=120)
    assert refused.returncode == 2 and "give --workers 1" in refused.stderr
    line = [*MPIEXEC, "-n", "1", *first, "--workers=1", ":", "-n", "1", *second, "--workers=1"]
    assert subprocess.check_output(line, stderr=subprocess.STDOUT, timeout=120) == b""
    summaries = [gemb("info", name) for name in ("m4", "m8")]
    assert [(each["dim"], each["workers"]) for each in summaries] == [(4, 1), (8, 1)]


def test_tasks_that_mpi_does_not_join_are_refused(shared, monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    assert "MPI joins 1" in refusal("train-embeddings", shared / "graph1", out="model")
