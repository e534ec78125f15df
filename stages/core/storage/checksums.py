"""Checking a stored file against its checksum, and saying what is wrong with it."""

import json
import threading
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import xxhash

from stages.core.runtime.errors import InputError

# A block that is still in the CPU's cache when it is hashed.
_BLOCK_BYTES = 1 << 18
_SMALL_FILE_BYTES = 1 << 20
# Here Linux has a link to each open file, which still opens once the file is deleted.
HELD_FILES = Path("/proc/self/fd")


class ReplacedError(InputError):
    """Nothing is wrong with the input, so this is an ordinary failure."""

    exit_code = 1


def damaged_file(path: Path, fault: str) -> InputError:
    path = path.readlink() if path.parent == HELD_FILES else path
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        files = json.loads((path.parent / "manifest.json").read_bytes())["files"]
        if not path.exists() and path.name not in {entry["name"] for entry in files.values()}:
            return ReplacedError(
                f"{path.parent} was replaced while it was being read: run the same command again"
            )
    return InputError(f"{path} {fault}: restore it, or make {path.parent} again with --force")


def open_stored(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except FileNotFoundError as error:
        raise damaged_file(path, "is missing") from error


def _hash_from(path: Path, offset: int, digest: xxhash.xxh3_64) -> str:
    block = memoryview(bytearray(_BLOCK_BYTES))
    with open_stored(path) as stream:
        stream.seek(offset)
        while count := stream.readinto(block):  # type: ignore[attr-defined]
            digest.update(block[:count])
    return digest.hexdigest()


def checksum_file(path: Path) -> str:
    return _hash_from(path, 0, xxhash.xxh3_64())


class FileCheck:
    """Checks one file once, as it is read. Threads may share it.

    Reads in order are hashed as they pass, so a file is not read twice. Once reads out of order
    add up to half of the file, the rest is read for the check. A few rows of a large file go
    unchecked, so that a look-up stays quick.
    """

    def __init__(self, path: Path, size: int, checksum: str) -> None:
        self.path, self.size, self._checksum = path, size, checksum
        self._digest, self._lock = xxhash.xxh3_64(), threading.Lock()
        self._hashed = self._out_of_order = 0
        self._found: str | None = None

    def saw(self, offset: int, data: bytes | memoryview) -> None:
        if self._found == self._checksum:
            return
        with self._lock:
            if offset <= self._hashed:
                fresh = data[self._hashed - offset :]
                self._digest.update(fresh)
                self._hashed += len(fresh)
            else:
                self._out_of_order += len(data)
            is_due = self._hashed >= self.size or 2 * self._out_of_order >= self.size
        if is_due or self.size <= _SMALL_FILE_BYTES:
            self.finish()

    def finish(self) -> Path:
        with self._lock:
            self._found = self._found or _hash_from(self.path, self._hashed, self._digest.copy())
        if not self.path.exists():
            raise damaged_file(self.path, "is missing")
        if self._found != self._checksum:
            raise damaged_file(self.path, "does not match its checksum")
        return self.path
