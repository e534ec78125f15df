"""Writing an artifact: locked, and whole or absent whenever the process dies.

New files are written under `.work/`. A commit syncs them, moves them in under names that hold
their checksums, replaces one JSON record, and then deletes what no record names any more.
"""

import json
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from stages.core.runtime.errors import GembError, InputError, LockedError
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.units import format_size
from stages.core.storage import npy
from stages.core.storage.artifact import (
    CHECKPOINT,
    LOCK,
    MANIFEST,
    SET_ASIDE,
    Artifact,
    FileEntry,
    digest_of,
    format_version,
    set_aside,
    stored_names,
)
from stages.core.storage.checksums import checksum_file, damaged_file, open_stored
from stages.core.storage.disk import delete_files, sync, try_lock
from stages.core.storage.fields import Identity
from stages.core.storage.resuming import EarlierWork, not_worth_keeping, work_seconds

WORK = ".work"
# Where a MODEL keeps its search indexes and a GRAPH its adjacency, outside the manifest.
INDEXES = "indexes"
_JOURNAL = "journal.json"


class Output(EarlierWork):
    """One run's hold on its output directory. Get one from `open_output`."""

    def __init__(self, path: Path, kind: str, identity: Identity, inputs: Any, job: Job) -> None:
        super().__init__(path, identity, inputs, job)
        self.work, self.progress = path / WORK, job.progress
        self.scratch = job.temp_dir or self.work
        self._kind, self._started = kind, time.monotonic()
        # Earlier warnings are of this call's flags. Later ones are of the work, and are stored.
        self._earlier_warnings = len(job.progress.warnings)
        self._staged: dict[str, Path] = {}

    def stage(self, name: str, checksum: str | None = None) -> FileEntry:
        """Describe the finished file `work / name`, so that a commit can name it."""
        path = self.work / name
        checksum = checksum or checksum_file(path)
        entry = FileEntry(
            name=f"{path.stem}.{checksum}{path.suffix}", size=path.stat().st_size, checksum=checksum
        )
        self._staged[entry["name"]] = path
        return entry

    def stage_array(self, key: str, array: np.ndarray) -> FileEntry:
        return self.stage(f"{key}.npy", npy.save(self.work / f"{key}.npy", array))

    def stage_copy(self, artifact: Artifact, key: str) -> FileEntry:
        source = artifact.locate(key)
        with open_stored(source) as stream, (self.work / (key + source.suffix)).open("wb") as copy:
            shutil.copyfileobj(stream, copy, 1 << 20)
        entry = self.stage(key + source.suffix)
        if entry["checksum"] != artifact.files[key]["checksum"]:
            raise damaged_file(source, "does not match its checksum")
        return entry

    def check_disk_space(self, need: int, remedy: str, scratch: int = 0) -> None:
        """`need` bytes go to the output, and `scratch` more to any `--temp-dir`."""
        elsewhere = next(each for each in (self.scratch, *self.scratch.parents) if each.exists())
        needs = [(self.path, need, "--out"), (elsewhere, scratch, "--temp-dir")]
        if elsewhere.stat().st_dev == self.path.stat().st_dev:
            needs = [(self.path, need + scratch, "--out" + " or --temp-dir" * bool(scratch))]
        for path, size, flag in needs:
            if (free := shutil.disk_usage(path).free) < size:
                raise GembError(
                    f"{path} needs {format_size(size)} more of disk, and {format_size(free)} is "
                    f"free: make room, {remedy}, or give another {flag}"
                )

    def locate(self, entry: FileEntry) -> Path:
        return self._staged.get(entry["name"], self.path / entry["name"])

    def unstage(self, entry: FileEntry) -> None:
        """Forget a staged file that is about to be overwritten."""
        self._staged.pop(entry["name"], None)

    def commit(
        self,
        files: dict[str, FileEntry],
        meta: dict[str, Any],
        summary: Summary,
        record: str = MANIFEST,
    ) -> Summary:
        warnings = self._job.progress.warnings[self._earlier_warnings :]
        seconds = time.monotonic() - self._started
        manifest = {
            "kind": self._kind,
            "options": self._identity.values,
            "inputs": self._inputs,
            "format_version": format_version(meta),
            "files": files,
            "meta": meta,
            "summary": {**summary, "warnings": warnings},
            "seconds": round(seconds, 3),
        }
        if record == CHECKPOINT:
            manifest["work_seconds"] = round(self._earlier_seconds + seconds, 3)
        self._claim_checkpoint()
        draft = self._draft(record, manifest)
        names = {entry["name"] for entry in files.values()}
        outdated = {CHECKPOINT} if record == MANIFEST else set()
        # Listed first, so that the next run can clear up after a death in mid-commit.
        self._list(names | outdated)
        for name in sorted(names & set(self._staged)):
            sync(self._staged[name])
            self._staged.pop(name).replace(self.path / name)
        sync(self.path)
        _move_in(draft, self.path / record)
        if self._kind == "graph":
            # The earlier graph's adjacency would never be used, and is large.
            _delete_indexes(self.path)
        self._drop_set_aside(all_of_them=self._job.force)
        self._sweep()
        return self._job.result({**summary, "reused": False})

    def clear_set_aside(self) -> None:
        self._list(set())
        self._drop_set_aside(all_of_them=True)
        self._sweep()

    def clear_work(self) -> None:
        self._sweep()
        shutil.rmtree(self.work, ignore_errors=True)

    def _draft(self, name: str, value: object) -> Path:
        draft = self.work / f"{name}.draft"
        draft.write_text(json.dumps(value, indent=1, allow_nan=False) + "\n")
        sync(draft)
        return draft

    def _list(self, names: set[str]) -> None:
        """Write the journal: these names, and all that the folder has now."""
        journal = self._draft(_JOURNAL, sorted(names | stored_names(self.path)))
        _move_in(journal, self.work / _JOURNAL)

    def _claim_checkpoint(self) -> None:
        """Make `checkpoint.json` this run's own, to replace or to delete."""
        current = self.path / CHECKPOINT
        if self._own_checkpoint != CHECKPOINT and current.exists():
            name = digest_of(current.read_text())[:12]
            current.touch()
            _move_in(current, self.path / SET_ASIDE.format(name))
        if self._own_checkpoint not in (None, CHECKPOINT):
            _move_in(self.path / str(self._own_checkpoint), current)
        self._own_checkpoint = CHECKPOINT

    def _drop_set_aside(self, all_of_them: bool) -> None:
        readable = []
        for record in set_aside(self.path):
            with suppress(InputError):
                readable.append(Artifact.read(self.path, record))
        for each in readable if all_of_them else not_worth_keeping(readable, work_seconds):
            (self.path / each.record).unlink()

    def _sweep(self) -> None:
        journal = self.work / _JOURNAL
        if not journal.exists():
            return
        listed = set(json.loads(journal.read_text()))
        # Once the manifest has left its draft, the checkpoint that led to it is outdated.
        if CHECKPOINT in listed and not (self.work / f"{MANIFEST}.draft").exists():
            (self.path / CHECKPOINT).unlink(missing_ok=True)
        for name in listed - stored_names(self.path) - {CHECKPOINT}:
            (self.path / Path(name).name).unlink(missing_ok=True)
        journal.unlink()


def delete_artifact(path: Path) -> bool:
    """Delete what gemb wrote there, and the folder if nothing else is in it.

    No link is followed. Returns False, and deletes nothing, if a run holds the folder.
    """
    if path.is_symlink() or not (path / LOCK).is_file():
        return True
    with (path / LOCK).open("a") as lock:
        if try_lock(lock.fileno()) is False:
            return False
        names, journal = stored_names(path), path / WORK / _JOURNAL
        if not journal.parent.is_symlink() and journal.exists():
            names |= {Path(name).name for name in json.loads(journal.read_text())} - {CHECKPOINT}
        delete_files(path, sorted(names))
        _delete_indexes(path)
        shutil.rmtree(path / WORK, ignore_errors=True)
        # The records go last, so that a later call finishes what a kill leaves.
        delete_files(path, [*set_aside(path), CHECKPOINT, MANIFEST, LOCK])
    return True


def _delete_indexes(path: Path) -> None:
    """Delete an artifact's indexes, and the drafts that killed builds have left of them."""
    patterns = "*-[0-9]*.index", ".*.index.*.draft"
    found = (each.name for pattern in patterns for each in (path / INDEXES).glob(pattern))
    delete_files(path / INDEXES, list(found))


def _move_in(draft: Path, path: Path) -> None:
    draft.replace(path)
    sync(path.parent)


@contextmanager
def open_output(
    path: Path, kind: str, identity: Identity, inputs: Any, job: Job
) -> Iterator[Output]:
    """Lock `path` for a run. `inputs` maps each input's role to its fingerprint."""
    _check_ours(path, kind, job.force)
    path.mkdir(parents=True, exist_ok=True)
    with (path / LOCK).open("a") as lock:
        if (is_ours := try_lock(lock.fileno())) is None:
            raise GembError(
                f"{path} is on a file system without locks, so two runs could mix their files: "
                "give another --out, or mount it with locks (on Lustre, -o flock)"
            )
        if not is_ours:
            raise LockedError(f"{path} is locked by another run: wait for it to end")
        if not sync(path):
            job.progress.warn(
                f"{path} is on a file system that cannot sync a folder, so a power cut may undo "
                "or damage the last commit: give another --out, or then run `gemb info --verify`"
            )
        output = Output(path, kind, identity, inputs, job)
        output.clear_work()
        output.work.mkdir()
        try:
            yield output
        finally:
            output.clear_work()


def _check_ours(path: Path, kind: str, force: bool) -> None:
    if not path.exists():
        return
    if not path.is_dir():
        raise InputError(f"{path} is a file: give a new or empty directory as --out")
    records = [record for record in (MANIFEST, CHECKPOINT) if (path / record).exists()]
    if not records and not (path / LOCK).exists() and any(path.iterdir()):
        raise InputError(f"{path} holds files that gemb did not make: give another --out")
    for record in records:
        try:
            found = Artifact.read(path, record).kind
        except InputError:
            if force and (path / LOCK).exists():
                continue
            raise
        if found != kind:
            raise InputError(f"{path} holds an artifact of kind {found}: give another --out")
