"""An array on disk in pages with a checksum each, so that a few rows are checked on their own."""

import os
from itertools import pairwise
from typing import Any

import numpy as np
import xxhash

from stages.core.runtime.memory import blocks
from stages.core.storage.npy import as_bytes, read_exactly

PAGE_ROWS = 512
_PAGES_AT_ONCE = 256


class DamagedPageError(Exception):
    pass


class Pages:
    """`rows` rows from the byte `offset` on. Threads may share it once it is written.

    A checksum covers `seed` and the page's place, so a page of another file or place fails it.
    """

    def __init__(self, descriptor: int, offset: int, rows: int, dtype: np.dtype, seed: int) -> None:
        self._descriptor, self._offset, self._seed = descriptor, offset, seed
        self._page = np.dtype(
            [("bytes", np.uint8, PAGE_ROWS * dtype.itemsize), ("checksum", "<u8")]
        )
        self._size, self._dtype = rows * dtype.itemsize, dtype
        self._unwritten, self._written_pages = b"", 0
        self.end = self._position(-(-rows // PAGE_ROWS))

    def append(self, rows: np.ndarray) -> None:
        """`rows` may have any type, so long as their bytes are right."""
        content, first = self._unwritten + as_bytes(rows), self._written_pages
        page_bytes = self._page["bytes"].itemsize
        if first * page_bytes + len(content) == self._size:
            content += bytes(-len(content) % page_bytes)
        pages = np.empty(len(content) // page_bytes, self._page)
        pages["bytes"] = np.frombuffer(content, self._page["bytes"], len(pages))
        pages["checksum"] = self._checksums(pages, np.arange(first, first + len(pages)))
        self._unwritten = content[len(pages) * page_bytes :]
        data, position = as_bytes(pages), self._position(first)
        while data:
            count = os.pwrite(self._descriptor, data, position)
            data, position = data[count:], position + count
        self._written_pages += len(pages)

    def read(self, start: int, stop: int) -> np.ndarray:
        pages = self._read_pages(np.arange(start // PAGE_ROWS, -(-stop // PAGE_ROWS)))
        return pages[start % PAGE_ROWS :][: stop - start]

    def take(self, rows: np.ndarray) -> np.ndarray:
        """The rows of some sorted, distinct numbers."""
        if len(rows) and rows[-1] - rows[0] + 1 == len(rows):
            return self.read(int(rows[0]), int(rows[-1]) + 1)
        out = np.empty(len(rows), self._dtype)
        numbers = rows // PAGE_ROWS
        cuts = np.flatnonzero(np.diff(numbers, prepend=-1, append=-1))
        for low, high in blocks(0, len(cuts) - 1, _PAGES_AT_ONCE):
            own = slice(cuts[low], cuts[high])
            pages = np.repeat(np.arange(high - low), np.diff(cuts[low : high + 1]))
            held = self._read_pages(numbers[cuts[low:high]])
            out[own] = held.take(pages * PAGE_ROWS + rows[own] % PAGE_ROWS)
        return out

    def _read_pages(self, numbers: np.ndarray) -> np.ndarray:
        """The rows of some pages, joined. Consecutive pages take one read."""
        pages = np.empty(len(numbers), self._page)
        cuts = np.flatnonzero(np.diff(numbers, prepend=-2, append=-2) != 1).tolist()
        try:
            for low, high in pairwise(cuts):
                read_exactly(self._descriptor, pages[low:high], self._position(int(numbers[low])))
        except EOFError as error:
            raise DamagedPageError from error
        if pages["checksum"].tolist() != self._checksums(pages, numbers):
            raise DamagedPageError
        return pages["bytes"].ravel().view(self._dtype)

    def _checksums(self, pages: np.ndarray, numbers: np.ndarray) -> list[int]:
        seeds = (self._position(numbers) ^ self._seed).tolist()
        return list(map(xxhash.xxh3_64_intdigest, pages["bytes"], seeds))

    def _position(self, page: Any) -> Any:
        return self._offset + page * self._page.itemsize
