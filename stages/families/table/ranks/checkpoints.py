"""Checkpoints of all ranks. Each writes its own shards, and rank 0 commits them by one rename."""

import secrets
import shutil
from pathlib import Path

from stages.core.graph.graph import Graph
from stages.core.runtime.errors import InputError
from stages.core.runtime.message import Message
from stages.core.runtime.mpi.group import ProcessGroup
from stages.core.storage.artifact import Artifact, FileEntry
from stages.core.storage.disk import sync
from stages.core.storage.store import Output
from stages.families.common.record import Record
from stages.families.table.settings import Settings
from stages.families.table.state.checkpoints import Checkpoints


class SharedCheckpoints(Checkpoints):
    """All ranks call each method together. Only rank 0 has `earlier`, and the lock."""

    def __init__(
        self,
        output: Output,
        graph: Graph,
        settings: Settings,
        earlier: Artifact | None,
        group: ProcessGroup,
    ) -> None:
        self._group = group
        super().__init__(output, graph, settings, earlier)
        self._shared: dict[str, FileEntry] = {}
        self._open_folder()

    def share_files(self) -> None:
        """Tell all ranks of the files that each has written since the last call."""
        output, entries, written = self._output, self.files.entries, {}
        for key, entry in entries.items():
            if entry is not self._shared.get(key):
                path = output.locate(entry)
                # A commit on another host could not flush this one's cache.
                sync(path)
                written[key] = entry, str(path.relative_to(output.path))
        for theirs in self._group.all_gather(written):
            for key, (entry, path) in theirs.items():
                self._adopt(key, entry, output.path / path)
        self._shared = dict(entries)

    def commit(self, record: Record) -> None:
        if self._group.leads:
            super().commit(record)
        emptied = self._output.work / self.files.folder
        self._open_folder()
        if self._group.leads:
            shutil.rmtree(emptied, ignore_errors=True)
        for entry in self.files.entries.values():
            self._output.unstage(entry)

    def _copy_vocabulary(self) -> dict[str, FileEntry]:
        return super()._copy_vocabulary() if self._group.leads else {}

    def _adopt(self, key: str, entry: FileEntry, path: Path) -> None:
        output, entries = self._output, self.files.entries
        if key in entries:
            output.unstage(entries[key])
        if path.is_relative_to(output.work):
            output.stage(str(path.relative_to(output.work)), entry["checksum"])
        entries[key] = entry

    def _open_folder(self) -> None:
        """Start a work folder whose name neither a host's cache nor a dead run's rank can know."""
        name, work = secrets.token_hex(8), self._output.work
        if self._group.leads:
            (work / name).mkdir()
        self.files.folder = self._group.broadcast(Message({"name": name})).fields["name"]
        if not (work / self.files.folder).is_dir():
            raise InputError(
                f"{self._output.path} is not the folder that rank 0 writes: give all ranks one "
                "--out, on a file system that they share"
            )
