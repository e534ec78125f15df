"""What a power cut would leave: only what was synced, and names only once their folder was."""

import os
from pathlib import Path

import pytest

from tests.support import gemb, manifest, write_edges


@pytest.fixture
def events(monkeypatch):
    """The calls in order: ("sync", path, size), ("rename", new, old, size), ("delete", path)."""
    log, fsync, replace, unlink = [], os.fsync, os.replace, os.unlink

    def syncing(descriptor):
        path = Path(f"/proc/self/fd/{descriptor}").readlink()
        log.append(("sync", path, os.fstat(descriptor).st_size))
        fsync(descriptor)

    def renaming(old, new):
        log.append(("rename", Path(new).absolute(), Path(old).absolute(), Path(old).stat().st_size))
        replace(old, new)

    def deleting(path, **where):
        unlink(path, **where)
        log.append(("delete", Path(path).absolute()))

    for name, spy in {"fsync": syncing, "replace": renaming, "unlink": deleting}.items():
        monkeypatch.setattr(os, name, spy)
    return log


def times(events, action, path):
    return [at for at, event in enumerate(events) if event[:2] == (action, Path(path).absolute())]


def check_synced_whole_before_each_rename(events):
    synced = {}
    for action, path, *rest in events:
        if action == "sync":
            synced[path] = rest[0]
        elif action == "rename" and "cache" not in str(path):
            assert synced.pop(rest[0], None) == rest[1], path


def test_a_commit_syncs_its_files_then_their_names_then_its_record_and_then_deletes(events):
    gemb("partition", write_edges("a.tsv", [(1, 2), (2, 3)]), out="graph")
    old = {entry["name"] for entry in manifest("graph")["files"].values()}
    events.clear()
    gemb("partition", write_edges("b.tsv", [(5, 6)]), out="graph")
    new = {entry["name"] for entry in manifest("graph")["files"].values()}

    check_synced_whole_before_each_rename(events)
    moves = [times(events, "rename", f"graph/{name}")[0] for name in new]
    deletes = [times(events, "delete", f"graph/{name}")[0] for name in old - new]
    (record,), syncs = (
        times(events, "rename", "graph/manifest.json"),
        times(events, "sync", "graph"),
    )
    assert times(events, "sync", "graph/.work")[0] < min(moves)
    assert any(max(moves) < at < record for at in syncs)
    assert any(record < at < min(deletes) for at in syncs)


def test_a_users_file_is_synced_before_it_gets_its_name(shared, events):
    gemb("export", shared / "model1", to="v.npy")
    assert times(events, "rename", "v.npy") and times(events, "rename", "v.names.tsv")
    check_synced_whole_before_each_rename(events)
