"""Reading an object in few requests."""

import io
import os
from typing import Any

from stages.core.runtime.errors import GembError
from stages.core.runtime.locations import RemotePath, version_of

REQUEST_BYTES = 8 << 20
_JUMP_BYTES = 1 << 20


class _Object(io.RawIOBase):
    """Each read is one request."""

    def __init__(self, path: RemotePath) -> None:
        with path.request() as (system, key):
            self._file = system.open_input_file(key)
            self.size, self._version = self._file.size(), version_of(self._file)
        self._path = path

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        start = self._file.tell()
        if not (wanted := min(len(buffer), self.size - start, REQUEST_BYTES)):
            return 0
        # Arrow counts a short answer as whole, and leaves the rest of the buffer as it was.
        view, mark = memoryview(buffer)[:wanted], os.urandom(16)
        if wanted > len(mark):
            view[-len(mark) :] = mark
        with self._path.request(f", from byte {start}"):
            count = self._file.readinto(view)
        is_short = count < wanted or view[-len(mark) :] == mark
        # Each request gets the newest version, so the parts of two could be joined.
        if is_short or (start + count == self.size and self._is_replaced()):
            raise GembError(
                f"{self._path}, from byte {start}: it was cut off or replaced as it was read: run "
                "the same command again"
            )
        return count

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(REQUEST_BYTES), b""))

    def _is_replaced(self) -> bool:
        return bool(self._version) and self._path.version() != self._version


def open_object(path: RemotePath, in_order: bool = True) -> io.BufferedReader:
    """A reader that jumps about reads less far ahead of its place."""
    raw = _Object(path)
    ahead = REQUEST_BYTES if in_order else _JUMP_BYTES
    return io.BufferedReader(raw, max(1, min(raw.size, ahead)))
