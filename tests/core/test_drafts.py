"""A user's files are whole, and are written only where they were asked for."""

import errno
import fcntl
import os
import stat
import tempfile
import threading
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Progress
from stages.core.storage.disk import temporary_folder
from stages.core.storage.drafts import check_not_input, replace_file
from stages.core.tables.output import write_table
from tests.support import file_of, gemb, refusal, write_edges

SUFFIXES = [".parquet", ".npy", ".tsv", ".vec"]


@pytest.mark.parametrize("mode", [0o600, 0o444, 0o664])
def test_a_link_is_followed_and_its_file_keeps_its_mode(shared, mode):
    Path("real").mkdir()
    Path("real/x").write_text("old")
    Path("real/x").chmod(mode)
    Path("v.tsv").symlink_to("real/x")
    gemb("export", shared / "model1", to="v.tsv")
    assert Path("v.tsv").is_symlink() and Path("real/x").read_text().count("\n") == 200
    assert stat.S_IMODE(Path("real/x").stat().st_mode) == mode


def test_a_private_files_draft_is_private_and_a_new_file_follows_the_umask():
    Path("secret").touch(0o600)
    with replace_file(Path("secret")) as draft:
        assert draft.stat().st_mode & 0o77 == 0
    Path("usual").touch()
    with replace_file(Path("n" * 255)):
        pass
    assert Path("n" * 255).stat().st_mode == Path("usual").stat().st_mode


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_pipe_gets_the_bytes_of_a_file(shared, suffix):
    os.mkfifo(pipe := Path("pipe" + suffix))
    received = []
    reader = threading.Thread(target=lambda: received.append(pipe.read_bytes()), daemon=True)
    reader.start()
    for path in (pipe, "file" + suffix):
        gemb("export", shared / "model1", to=path)
    reader.join(10)
    assert pipe.is_fifo() and received == [Path("file" + suffix).read_bytes()]


def test_only_the_drafts_of_dead_runs_are_cleared(shared):
    dead = [Path(f".{name}.123.draft") for name in ("v.npy", "v.names.tsv", "w.untrained.tsv")]
    strangers = [Path(".v.npy.mine.draft"), Path(".v.npy.old.1.draft")]
    for path in dead + strangers:
        path.touch()
    with replace_file(Path("v.npy")) as live:
        for name in ("v.npy", "w.tsv"):
            gemb("export", shared / "model1", to=name)
        assert set(Path().glob(".*")) == {Path(live.name), *strangers}


def test_only_the_temporary_folders_of_dead_runs_are_cleared(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    Path("gemb-run-dead/inner").mkdir(parents=True)
    Path("gemb-run-dead/.gemb-temporary").touch()
    with temporary_folder() as live:
        with temporary_folder():
            pass
        assert list(tmp_path.iterdir()) == [Path(live)]
    assert not list(tmp_path.iterdir())
    edges = write_edges("e.tsv", [(1, 2)])
    gemb("partition", edges, out="graph")
    gemb("partition", edges, out="gemb-run-20260101")
    Path("gemb-run-dead").mkdir()
    Path("gemb-run-dead/.gemb-temporary").touch()
    assert gemb("partition", edges, out="graph")["reused"] and not Path("gemb-run-dead").exists()
    assert gemb("info", "gemb-run-20260101", verify=True)["nodes"] == 2


def test_an_input_is_known_under_any_name(shared):
    Path("tables").mkdir()
    edges = write_edges(Path("tables/e.tsv"), [(1, 2)])
    Path("soft.tsv").symlink_to(edges)
    Path("hard.tsv").hardlink_to(edges)
    for to in (edges, "soft.tsv", "hard.tsv", "tables/../tables/e.tsv"):
        with pytest.raises(InputError, match="would replace the input"):
            check_not_input(Path(to), None, edges)
    with pytest.raises(InputError, match="would replace the input"):
        check_not_input(edges, Path("tables"))
    check_not_input(edges, shared / "model1", Path("missing"))


def test_an_artifacts_own_files_are_never_replaced():
    gemb("partition", write_edges("e.tsv", [(1, 2)]), out="graph")
    gemb("train-embeddings", "graph", epochs=0, out="model")
    for folder in ("model", "graph"):
        assert "part of a gemb artifact" in refusal("export", "model", to=file_of(folder, "nodes"))
        assert gemb("export", "model", to=f"{folder}/v.parquet")["rows"] == 2
        assert gemb("info", folder, verify=True)["verified"]


@pytest.mark.parametrize("text", ["a\tb", "a\nb", "a\rb"])
def test_a_tab_or_line_break_stays_one_field_or_is_refused(text):
    for columns in ({"label": [text]}, {"labels": [[text]]}):
        with pytest.raises(InputError, match="tab or a line break"):
            write_table(Path("p.tsv"), [pa.record_batch(columns)], Progress())
    assert not list(Path().iterdir())
    write_table(Path("p.tsv"), [pa.record_batch({text: ["x"]})], Progress())
    assert Path("p.tsv").read_text() == "a b\nx\n"
    write_table(Path("p.csv"), [pa.record_batch({f"{text},": [text]})], Progress())
    assert pd.read_csv("p.csv").to_dict("list") == {f"{text},": [text]}


def unsupported(*_):
    raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))


def test_a_file_system_without_locks_takes_files_and_no_artifacts(shared, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", unsupported)
    message = refusal("order", shared / "graph1", out="there", code=1)
    assert "there is on a file system without locks" in message and "another --out" in message
    assert gemb("export", shared / "model1", to="v.npy")["rows"] == 200


def test_a_folder_that_cannot_be_synced_gets_a_warning_and_a_file_an_error(shared, monkeypatch):
    fsync = os.fsync

    def files_only(descriptor):
        (unsupported if stat.S_ISDIR(os.fstat(descriptor).st_mode) else fsync)(descriptor)

    monkeypatch.setattr(os, "fsync", files_only)
    (warning,) = gemb("order", shared / "graph1", out="there")["warnings"]
    assert warning.startswith("there is on a file system that cannot sync")
    monkeypatch.setattr(os, "fsync", unsupported)
    message = refusal("export", shared / "model1", to="v.tsv", code=1)
    assert "v.tsv" in message and "another file system" in message
