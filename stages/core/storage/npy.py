"""NPY files by row range. Plain reads, since mapped pages would count as the process's memory."""

import io
import math
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError
from types import TracebackType
from typing import Any, Self

import numpy as np
import numpy.typing as npt
import xxhash
from numpy.lib import format as npy_format

from stages.core.storage.checksums import FileCheck, damaged_file, open_stored

# numpy parses a header with `ast`, which fails at random on two threads in early Python 3.11.
_HEADER_LOCK = threading.Lock()


def as_bytes(array: np.ndarray) -> memoryview:
    return array.reshape(-1, copy=False).view(np.uint8).data


def read_exactly(descriptor: int, out: np.ndarray, offset: int) -> None:
    rest = as_bytes(out)
    while rest:
        count = os.preadv(descriptor, [rest], offset)
        if count == 0:
            raise EOFError
        rest, offset = rest[count:], offset + count


def header_bytes(shape: Sequence[int], dtype: npt.DTypeLike) -> bytes:
    stream = io.BytesIO()
    described = npy_format.dtype_to_descr(np.dtype(dtype))
    npy_format.write_array_header_1_0(
        stream, {"descr": described, "fortran_order": False, "shape": tuple(map(int, shape))}
    )
    return stream.getvalue()


class _File:
    _stream: Any

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, _type: type | None, _error: BaseException | None, _trace: TracebackType | None
    ) -> None:
        self._stream.close()


class NpyReader(_File):
    def __init__(self, path: Path, check: FileCheck | None = None) -> None:
        self.path, self._check = path, check
        self._stream = open_stored(path)
        try:
            npy_format.read_magic(self._stream)
            with _HEADER_LOCK:
                self.shape, _, self.dtype = npy_format.read_array_header_1_0(self._stream)
            if self.dtype.kind not in "iuf" or not self.shape:
                raise ValueError(self.dtype)
        except (ValueError, SyntaxError, TokenError) as error:
            self._stream.close()
            raise damaged_file(path, "is not an NPY file of numbers") from error
        self._start = self._stream.tell()
        self._row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        if check and self._start + self.shape[0] * self._row_bytes != check.size:
            self._stream.close()
            raise damaged_file(path, "has another size than its header says")

    def read_into(self, out: np.ndarray, start: int = 0) -> None:
        descriptor, offset = self._stream.fileno(), self._start + int(start) * self._row_bytes
        try:
            read_exactly(descriptor, out, offset)
        except EOFError as error:
            raise damaged_file(self.path, "is cut short") from error
        if self._check:
            if start == 0:
                self._check.saw(0, os.pread(descriptor, self._start, 0))
            self._check.saw(offset, as_bytes(out))

    def read(self, start: int, stop: int) -> np.ndarray:
        out = np.empty((stop - start, *self.shape[1:]), self.dtype)
        self.read_into(out, start)
        return out


class KeptReader(NpyReader):
    """It stays open for as long as it is in use."""

    def __exit__(self, *_: object) -> None:
        pass

    def __del__(self) -> None:
        if hasattr(self, "_stream"):
            self._stream.close()


class NpyWriter(_File):
    """Appends rows to a file whose shape is known ahead, and keeps its checksum."""

    def __init__(self, path: Path, shape: Sequence[int], dtype: npt.DTypeLike) -> None:
        self._dtype = np.dtype(dtype)
        self._digest = xxhash.xxh3_64()
        self._stream = path.open("wb")
        self._write(header_bytes(shape, dtype))

    def append(self, rows: np.ndarray) -> None:
        self._write(as_bytes(np.ascontiguousarray(rows, self._dtype)))

    @property
    def checksum(self) -> str:
        return self._digest.hexdigest()

    def _write(self, data: bytes | memoryview) -> None:
        self._digest.update(data)
        self._stream.write(data)


class GrowingNpy(_File):
    """Appends rows like those of `example`. NPY leaves room in a header for the count to grow."""

    def __init__(self, path: Path, example: np.ndarray) -> None:
        self._rows, self._row_shape, self._dtype = 0, example.shape[1:], example.dtype
        self._stream = path.open("wb")
        self.append(example[:0])

    def append(self, rows: np.ndarray) -> None:
        self._rows += len(rows)
        self._stream.seek(0)
        self._stream.write(header_bytes((self._rows, *self._row_shape), self._dtype))
        self._stream.seek(0, os.SEEK_END)
        self._stream.write(as_bytes(np.ascontiguousarray(rows)))


def save(path: Path, array: np.ndarray) -> str:
    """Write a whole array, and return the file's checksum."""
    with NpyWriter(path, array.shape, array.dtype) as writer:
        writer.append(array)
    return writer.checksum


def load(path: Path) -> np.ndarray:
    with NpyReader(path) as reader:
        return reader.read(0, reader.shape[0])


def load_checked(path: Path, checksum: str, out: np.ndarray) -> None:
    """Read a whole file that `save` wrote, and refuse it if a byte has changed."""
    with NpyReader(path) as reader:
        reader.read_into(out)
    digest = xxhash.xxh3_64(header_bytes(out.shape, out.dtype))
    digest.update(as_bytes(out))
    if digest.hexdigest() != checksum:
        raise damaged_file(path, "does not match its checksum")
