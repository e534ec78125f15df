"""Real processes, killed or out of disk, go on to the model of an unbroken run."""

import json
import random
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest

from benchmarks.scale.kills import kill_at_random
from tests.support import (
    call,
    checksums,
    command,
    community_edges,
    gemb,
    refusal,
    start,
    write_edges,
)

LONG_RUN = {
    "dim": 16,
    "epochs": 60,
    "batch_size": 64,
    "negatives": 16,
    "device": "cpu",
    "threads": 2,
}


def edges_done():
    path = Path("model/checkpoint.json")
    return json.loads(path.read_text())["meta"]["record"]["edges_done"] if path.exists() else 0


def wait_for_a_checkpoint(process):
    before, deadline = edges_done(), time.monotonic() + 120
    while edges_done() == before:
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.002)


@pytest.mark.parametrize(
    "extra",
    [
        pytest.param({}, marks=pytest.mark.slow),
        {"memory": "12K", "staleness": 2},
        pytest.param({"memory": "12K", "patience": 99, "epochs": 20}, marks=pytest.mark.slow),
    ],
)
def test_kills_and_signals(shared, extra):
    words, flags = ("train-embeddings", shared / "graph6"), LONG_RUN | extra
    expected = gemb(*words, out="unbroken", **flags)
    rng = random.Random(0)
    for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGINT, signal.SIGKILL):
        with start(*words, out="model", checkpoint_every="0.01s", quiet=True, **flags) as process:
            wait_for_a_checkpoint(process)
            time.sleep(rng.uniform(0, 0.03))
            process.send_signal(number)
            _, message = process.communicate(timeout=60)
        if number != signal.SIGKILL:
            assert (process.returncode, message.count("\n")) == (128 + number, 1)
        assert "unfinished" in refusal("info", "model")
    code, out, log = call(*words, out="model", json=True, **flags)
    assert code == 0 and "going on from" in log
    assert checksums("model") == checksums("unbroken")
    assert json.loads(out)["loss"] == expected["loss"]
    assert len(list(Path("model").iterdir())) == len(list(Path("unbroken").iterdir()))


def test_a_full_disk(shared):
    """A limit on file size makes the writes fail for real, once a checkpoint exists."""
    words, flags = ("train-embeddings", shared / "graph6"), LONG_RUN | {"memory": "12K"}
    gemb(*words, out="unbroken", **flags)
    with start(*words, out="model", checkpoint_every="0.05s", quiet=True, **flags) as process:
        wait_for_a_checkpoint(process)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1000, 1000))
        _, message = process.communicate(timeout=60)
    assert (process.returncode, message.count("\n")) == (1, 1) and "make room" in message
    assert "going on from" in call(*words, out="model", **flags)[2]
    assert checksums("model") == checksums("unbroken")


def test_a_full_scratch_volume():
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    words = command(
        "partition", write_edges("e.tsv", community_edges()), out="g", temp_dir="spill", quiet=True
    )
    done = subprocess.run(words, preexec_fn=limit, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1) and "spill" in done.stderr


def test_a_changed_input_starts_again_and_the_old_model_outlives_a_kill():
    gemb("partition", write_edges("e.tsv", community_edges()), out="graph")
    gemb("train-embeddings", "graph", dim=4, epochs=1, out="model")
    old = checksums("model")
    with start(
        "train-embeddings", "graph", out="model", checkpoint_every="0.01s", **LONG_RUN
    ) as process:
        wait_for_a_checkpoint(process)
        refusal("train-embeddings", "graph", out="model", code=75)
        process.kill()
    assert gemb("info", "model", verify=True)["dim"] == 4 and checksums("model") == old
    gemb("partition", write_edges("e.tsv", community_edges(seed=1)), out="graph")
    assert "starting again" in call("train-embeddings", "graph", out="model", **LONG_RUN)[2]


@pytest.mark.slow
def test_random_kills_across_the_stages(tmp_path):
    names = ["partition", "table", "spectral", "export .npy"]
    assert kill_at_random(tmp_path / "run", 8, names)["kills"] == dict.fromkeys(names, 2)
