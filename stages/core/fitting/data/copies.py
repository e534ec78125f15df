"""Telling a copy of a file from another file."""

from pathlib import Path

import xxhash

from stages.core.runtime.errors import InputError
from stages.core.runtime.locations import RemotePath
from stages.core.runtime.message import Message
from stages.core.runtime.mpi.group import ProcessGroup
from stages.core.storage.artifact import digest_of, file_fingerprint
from stages.core.storage.checksums import checksum_file
from stages.core.tables.paths import open_random

_SAMPLES, _SAMPLE_BYTES = 64, 1 << 14


def signature(path: Path) -> str:
    """A hash of a file's size and of samples from all over it. A pipe has none."""
    if file_fingerprint(path) is None:
        return ""
    size = path.stat().st_size
    digest = xxhash.xxh3_64(seed=size)
    with open_random(path) as file:
        for start in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)):
            file.seek(start)
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()


def _identity(file: Path) -> object:
    if isinstance(file, RemotePath):
        return file_fingerprint(file)
    status = file.stat()
    return status.st_size, status.st_ino, status.st_ctime_ns


def _content(file: Path) -> str:
    return signature(file) if isinstance(file, RemotePath) else checksum_file(file)


def check_copies(files: list[Path], source: str, group: ProcessGroup) -> None:
    """All ranks call this together. They read the files only if they do not see the same ones."""
    if group.size == 1:
        return

    def differing(facts: object) -> list[int]:
        reports = group.gather(Message({"digest": digest_of(facts)}))
        return [rank for rank, each in enumerate(reports) if each.fields != reports[0].fields]

    others = differing(list(map(_identity, files)))
    if not group.broadcast(Message({"others": others})).fields["others"]:
        return
    if stale := differing(list(map(_content, files))):
        raise InputError(
            f"the copy of {source} on rank(s) {', '.join(map(str, stale))} differs from that on "
            "rank 0: give every host the same data"
        )
