"""Quoted fields that hold line breaks, for readers that take each line as a row."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from stages.core.tables.lines import MAX_LINE_CHARACTERS

# Reading has turned every CR into a line feed, so one that is met later stands for a break.
BREAK = "\r"


class RowJoiner:
    """Puts a row on the first of its lines and leaves the others blank, so numbers stay true."""

    def __init__(self, separators: str, width: int | None = None) -> None:
        """With a `width`, lines that could each be a row are left apart: the quote may be stray."""
        gap, inside = re.escape(separators), '"(?:[^"]++|"")*+'
        field = f'(?: *{inside}" *|(?! *")[^{gap}\n]*+)'
        self._whole = re.compile(f"(?![#%]){field}(?:[{gap}]{field})*+\n".encode())
        self._open = re.compile(rf"(?![#%])(?:{field}[{gap}])*+ *{inside}\Z".encode())
        self._tight_gap, self._width = re.compile(f"[{gap}](?! )".encode()), width

    def chunks(self, chunks: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
        line, rest = 0, b""
        for first, data in chunks:
            line = line if rest else first
            joined, rest = self.join(rest + data)
            if joined:
                yield line, joined
            if rest:
                line += joined.count(b"\n")
        if rest:
            yield line, rest

    def join(self, data: bytes) -> tuple[bytes, bytes]:
        """The whole rows, and the start of one that the next chunk may finish."""
        parts, done = [], 0
        for start in _lines_with_odd_quotes(data):
            if start < done:
                continue
            if row := self._whole.match(data, start):
                lines = row[0].split(b"\n")[:-1]
                if not self._could_be_rows(lines[1:]):
                    parts += [data[done:start], BREAK.encode().join(lines), b"\n" * len(lines)]
                    done = row.end()
            elif len(data) - start < MAX_LINE_CHARACTERS and self._open.match(data, start):
                return b"".join([*parts, data[done:start]]), data[start:]
        return b"".join([*parts, data[done:]]), b""

    def _could_be_rows(self, lines: list[bytes]) -> bool:
        return all(len(self._tight_gap.split(line)) == self._width for line in lines)


def _lines_with_odd_quotes(data: bytes) -> list[int]:
    """The start of each line that has an odd count of quotes."""
    if b'"' not in data:
        return []
    characters = np.frombuffer(data, np.uint8)
    starts = np.append(0, np.flatnonzero(characters[:-1] == ord("\n")) + 1)
    return starts[np.bitwise_xor.reduceat(characters == ord('"'), starts)].tolist()
