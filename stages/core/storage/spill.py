"""Arrays in a scratch file, for work that does not fit in memory."""

import ctypes
import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stages.core.storage.npy import as_bytes, read_exactly

# FALLOC_FL_KEEP_SIZE and FALLOC_FL_PUNCH_HOLE, which Python's `os` does not offer.
_PUNCH_HOLE = 3
_fallocate = ctypes.CDLL(None).fallocate
_fallocate.argtypes = ctypes.c_int, ctypes.c_int, ctypes.c_int64, ctypes.c_int64


class Stored(NamedTuple):
    """Where an array lies in a scratch file."""

    offset: int
    rows: int
    row_shape: tuple[int, ...]
    dtype: np.dtype

    def position(self, row: Any) -> Any:
        return self.offset + row * self.row_bytes

    @property
    def row_bytes(self) -> int:
        return self.dtype.itemsize * (self.row_shape[0] if self.row_shape else 1)


class Scratch:
    """Arrays in one nameless file, which vanishes with the process. Threads may share it."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._size = 0
        self._lock = threading.Lock()
        # Groups that are in flight share a file, and it goes with the last of them.
        self._close = weakref.finalize(self, self._file.close)

    def close(self) -> None:
        self._close()

    def reserve(self, shape: Sequence[int], dtype: np.dtype) -> Stored:
        with self._lock:
            stored = Stored(self._size, shape[0], tuple(shape[1:]), dtype)
            # Aligned, since the next array may be mapped.
            self._size = -(-stored.position(stored.rows) // 8) * 8
        return stored

    def write(self, stored: Stored, rows: np.ndarray, start: int = 0) -> None:
        self.write_views([as_bytes(np.ascontiguousarray(rows))], stored.position(start))

    def write_views(self, views: list[Any], offset: int) -> None:
        """Up to 1,024 views of bytes, one after the other, in one call."""
        try:
            _transfer(os.pwritev, self._file.fileno(), views, offset)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.folder)) from error

    def read_views(self, views: list[Any], offset: int) -> None:
        _transfer(os.preadv, self._file.fileno(), views, offset)

    def put(self, array: np.ndarray) -> Stored:
        stored = self.reserve(array.shape, array.dtype)
        self.write(stored, array)
        return stored

    def release(self, stored: Stored, start: int, stop: int) -> None:
        """Give back the disk of rows that will not be read again, where the file system can."""
        size = (stop - start) * stored.row_bytes
        _fallocate(self._file.fileno(), _PUNCH_HOLE, stored.position(start), size)

    def mapped(self, stored: Stored, writable: bool = False) -> np.ndarray:
        """The pages count as the process's memory, but the system can drop them."""
        shape, mode = (stored.rows, *stored.row_shape), "r+" if writable else "r"
        if not stored.rows:
            return np.zeros(shape, stored.dtype)
        return np.asarray(np.memmap(self._file, stored.dtype, mode, stored.offset, shape))  # type: ignore[call-overload]

    def get(self, stored: Stored) -> np.ndarray:
        return self.gather([stored], [0], [stored.rows])

    def gather(
        self, arrays: Sequence[Stored], starts: Sequence[int], stops: Sequence[int]
    ) -> np.ndarray:
        """Rows `start:stop` of each of `arrays`, joined."""
        out = np.empty((sum(stops) - sum(starts), *arrays[0].row_shape), arrays[0].dtype)
        row = 0
        for stored, start, stop in zip(arrays, starts, stops, strict=True):
            if stop > start:
                part = out[row : row + stop - start]
                read_exactly(self._file.fileno(), part, stored.position(start))
                row += stop - start
        return out


def _transfer(call: Callable[..., int], descriptor: int, views: list[Any], offset: int) -> None:
    """A call may move fewer bytes than it was given."""
    while left := sum(map(len, views)):
        if (count := call(descriptor, views, offset)) == left:
            return
        if not count:
            raise EOFError
        offset += count
        while count >= len(views[0]):
            count, views = count - len(views[0]), views[1:]
        views = [views[0][count:], *views[1:]]
