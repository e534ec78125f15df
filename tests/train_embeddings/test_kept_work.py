"""No rerun discards work unless it is told to."""

from pathlib import Path

import pytest

from tests.support import (
    call,
    checksums,
    community_edges,
    gemb,
    manifest,
    stopped,
    write_edges,
)

RUN = {"dim": 16, "epochs": 30, "batch_size": 64, "negatives": 16, "out": "model"}


def goes_on(*words, **flags):
    code, _, said = call(*words, **flags)
    assert code == 0 and "warning" not in said, said
    return "going on from" in said


@pytest.mark.parametrize(
    "idle", [{"memory": "1G"}, {"device": "cpu"}, {"threads": 1}, {"max_time": "5h"}]
)
def test_a_setting_that_changes_nothing_keeps_the_checkpoint_and_the_model(shared, idle):
    words = "train-embeddings", shared / "graph6"
    stopped(*words, **RUN)
    assert goes_on(*words, **RUN | idle)
    assert gemb(*words, **RUN)["reused"] and gemb(*words, **RUN | idle)["reused"]


def test_less_memory_goes_on_with_a_smaller_buffer(shared):
    words = "train-embeddings", shared / "graph6"
    unbroken = gemb(*words, **RUN | {"out": "unbroken"})
    stopped(*words, memory="1G", **RUN)
    assert goes_on(*words, memory="12K", **RUN)
    summary = manifest("model")["summary"]
    assert summary["buffer"] < 6 and summary["epochs"] == unbroken["epochs"]
    assert gemb("evaluate", "model")["mrr"] > 0.8 * gemb("evaluate", "unbroken")["mrr"]


def test_the_same_edges_in_more_partitions_go_on():
    edges = write_edges("e.tsv", community_edges())
    gemb("partition", edges, holdout=0.1, out="graph")
    gemb("train-embeddings", "graph", **RUN | {"out": "unbroken"})
    while stopped("train-embeddings", "graph", **RUN) < 20_000:
        pass
    gemb("partition", edges, holdout=0.1, partitions=5, out="graph")
    assert goes_on("train-embeddings", "graph", **RUN)
    assert gemb("evaluate", "model")["mrr"] > 0.8 * gemb("evaluate", "unbroken")["mrr"]


def test_a_mistyped_rerun_sets_the_checkpoint_aside(shared):
    words = "train-embeddings", shared / "graph6"
    gemb(*words, **RUN | {"out": "unbroken"})
    stopped(*words, **RUN)
    assert not goes_on(*words, **RUN | {"dim": 4, "epochs": 1})
    assert goes_on(*words, **RUN) and checksums("model") == checksums("unbroken")
    assert len(list(Path("model").iterdir())) == len(list(Path("unbroken").iterdir()))


@pytest.mark.parametrize("told", ["prune", "force"])
def test_what_was_set_aside_goes_when_the_user_says_so(shared, told):
    words, other = ("train-embeddings", shared / "graph6"), RUN | {"dim": 4, "epochs": 1}
    gemb(*words, **other | {"out": "clean"})
    stopped(*words, **RUN)
    gemb(*words, **other)
    assert len(list(Path("model").iterdir())) > len(list(Path("clean").iterdir()))
    gemb("prune", "model") if told == "prune" else gemb(*words, force=True, **other)
    assert len(list(Path("model").iterdir())) == len(list(Path("clean").iterdir()))
    assert gemb("info", "model", verify=True)["dim"] == 4
