"""Reading an object from its start, in few requests."""

import io
from typing import Any

from stages.core.runtime.locations import RemoteError, RemotePath, version_of

REQUEST_BYTES = 8 << 20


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
        with self._path.request():
            count = self._file.readinto(memoryview(buffer)[:wanted])
        # Each request gets the newest version, so the parts of two could be joined.
        is_last_part = start and start + count == self.size
        if count < wanted or (is_last_part and self._is_replaced()):
            raise RemoteError(
                self._path, "it was cut off or replaced as it was read: run the same command again"
            )
        return count

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(REQUEST_BYTES), b""))

    def _is_replaced(self) -> bool:
        return bool(self._version) and self._path.version() != self._version


def open_object(path: RemotePath) -> io.BufferedReader:
    raw = _Object(path)
    return io.BufferedReader(raw, max(1, min(raw.size, REQUEST_BYTES)))
