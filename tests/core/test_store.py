"""Artifacts are whole or absent, idempotent, locked and checked."""

import fcntl
import json
import os
import shutil
from pathlib import Path

import pytest

from tests.support import call, checksums, file_of, gemb, manifest, refusal, reseal, write_edges


@pytest.fixture
def edges():
    return write_edges("edges.tsv", [(1, 2), (2, 3), (3, 1)])


def listed(folder):
    named = {entry["name"] for entry in manifest(folder)["files"].values()}
    return {path.name for path in Path(folder).iterdir()} - named


def test_a_repeat_is_reused_and_touches_the_manifest(edges):
    first = gemb("partition", edges, out="graph")
    os.utime("graph/manifest.json", (1, 1))
    assert gemb("partition", edges, out="graph", threads=1) == {**first, "reused": True}
    assert Path("graph/manifest.json").stat().st_mtime > 1
    assert not gemb("partition", edges, out="graph", force=True)["reused"]
    assert not gemb("partition", edges, out="graph", partitions=2)["reused"]
    write_edges(edges, [(1, 2), (2, 4)])
    assert gemb("partition", edges, out="graph", partitions=2)["edges"]["train"] == 2


def test_a_rerun_deletes_only_what_the_old_manifest_named(edges):
    gemb("partition", edges, out="graph")
    Path("graph/notes.0123456789abcdef.npy").write_text("mine")
    gemb("partition", write_edges(edges, [(5, 6)]), out="graph")
    assert listed("graph") == {"manifest.json", ".gemb-lock", "notes.0123456789abcdef.npy"}


def test_a_failed_rerun_leaves_the_old_artifact(edges):
    gemb("partition", edges, out="graph")
    before = checksums("graph")
    refusal("partition", write_edges(edges, [(1, 2), (2, 3), (3,)]), out="graph")
    assert checksums("graph") == before
    assert gemb("info", "graph", verify=True)["nodes"] == 3


def test_a_death_at_each_rename_leaves_one_whole_artifact(edges, monkeypatch):
    class Death(BaseException):
        pass

    other = write_edges("other.tsv", [(5, 6)])
    rename, outcomes = Path.replace, set()
    for fatal in range(9):
        gemb("partition", edges, out="graph")
        assert listed("graph") == {"manifest.json", ".gemb-lock"}
        calls = iter(range(99))

        def dying(source, target, calls=calls, fatal=fatal):
            rename(source, target)
            if next(calls) == fatal:
                # What is on the disk at this instant is all that kill -9 would leave.
                shutil.copytree("graph", "corpse")
                raise Death

        with monkeypatch.context() as patch, pytest.raises(Death):
            patch.setattr(Path, "replace", dying)
            gemb("partition", other, out="graph")
        shutil.rmtree("graph")
        shutil.move("corpse", "graph")
        outcomes.add(gemb("info", "graph", verify=True)["nodes"])
    assert outcomes == {3, 2}


def test_a_checkpoint_outlives_the_last_commit_only_until_the_manifest_is_in(edges, monkeypatch):
    gemb("partition", edges, holdout=0, out="graph")
    flags = {"epochs": 2, "dim": 4, "device": "cpu", "checkpoint_every": "0.000001s"}
    rename = Path.replace

    def copying(source, target):
        if target.name == "manifest.json":
            shutil.copytree("model", "before")
        rename(source, target)
        if target.name == "manifest.json":
            shutil.copytree("model", "after")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copying)
        gemb("train-embeddings", "graph", out="model", **flags)
    assert Path("after/checkpoint.json").exists()
    assert "going on from" in call("train-embeddings", "graph", out="before", **flags)[2]
    assert gemb("train-embeddings", "graph", out="after", **flags)["reused"]
    for folder in ("before", "after"):
        assert listed(folder) == {"manifest.json", ".gemb-lock"}
        assert checksums(folder) == checksums("model")


def test_a_second_run_exits_75(edges):
    gemb("partition", edges, out="graph")
    with Path("graph/.gemb-lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "locked" in refusal("partition", edges, out="graph", code=75)
    assert gemb("partition", edges, out="graph")["reused"]


def test_foreign_directories_are_left_alone(edges):
    Path("mine").mkdir()
    Path("mine/thesis.txt").write_text("years of work")
    assert "did not make" in refusal("partition", edges, out="mine", force=True)
    Path("mine/manifest.json").write_text('{"name": "web app"}')
    assert "not gemb's" in refusal("partition", edges, out="mine", force=True)
    assert {path.name for path in Path("mine").iterdir()} == {"thesis.txt", "manifest.json"}
    assert "is a file" in refusal("partition", edges, out=edges)
    gemb("partition", edges, out="graph")
    assert "kind graph" in refusal("order", "graph", out="graph")


def test_damage_is_refused_by_name_and_mended_by_a_rerun(edges):
    gemb("partition", edges, out="graph")
    path = file_of("graph", "train")
    whole = path.read_bytes()
    path.write_bytes(whole[:-1] + b"\x7f")
    assert "checksum" in refusal("info", "graph", verify=True)
    assert "checksum" in refusal("train-embeddings", "graph", out="model")
    reseal("graph")
    assert "out of range" in refusal("train-embeddings", "graph", out="model")
    path.write_bytes(whole[:-4])
    assert path.name in refusal("order", "graph", out="order")
    assert not gemb("partition", edges, out="graph")["reused"]
    assert path.read_bytes() == whole


def test_wrong_artifacts(edges, shared):
    gemb("partition", edges, out="graph")
    gemb("order", "graph", out="order")
    assert "of kind order, not graph" in refusal("train-embeddings", "order", out="model")
    assert "not a gemb artifact" in refusal("order", edges, out="order")
    assert "does not exist" in refusal("info", "nowhere")
    assert "another graph" in refusal("train-embeddings", shared / "graph1", order="order", out="m")
    assert "other nodes" in refusal("evaluate", shared / "model1", graph="graph")
    Path("graph/manifest.json").write_text(json.dumps({**manifest("graph"), "format_version": 99}))
    assert "format version 99" in refusal("info", "graph")
    assert "format version 99" in refusal("partition", edges, out="graph")
