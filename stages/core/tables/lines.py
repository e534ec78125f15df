"""A text file as chunks of whole lines, read once, so that a pipe serves as well as a file."""

import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from stages.core.runtime.errors import InputError
from stages.core.runtime.share import Share
from stages.core.tables.foreign import refuse_binary
from stages.core.tables.paths import open_bytes, read_fault, source_name

MAX_LINE_CHARACTERS = 2**23
CODECS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2"}
SAMPLE_LINES = 2000
_FIRST_CHUNK_CHARACTERS = 2**20
_SURE_COMMENTS = re.compile(rb"(?:[ \t]*+(?:[#%]++(?: .*)?)?\n)*+")
_MARKED_LINES = re.compile(rb"(?:[ \t]*+(?:[#%].*)?\n)*+")


def plain_suffix(path: Path) -> str:
    """The suffix before that of any compression, in small letters."""
    return (path.with_suffix("") if path.suffix.lower() in CODECS else path).suffix.lower()


def count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def byte_range(path: Path, share: Share) -> range:
    """A share of an uncompressed file, cut at line ends."""
    size = path.stat().st_size
    with path.open("rb") as file:

        def next_line(offset: int) -> int:
            file.seek(offset)
            return offset + len(file.readline()) if offset else 0

        return range(*map(next_line, share.span(size)))


def read_chunks(
    path: Path, chunk_bytes: int, part: range | None = None, line: int = 1
) -> Iterator[tuple[int, bytes]]:
    """Whole lines as UTF-8 with plain line ends, each chunk with its first line's number."""
    source, size = source_name(path), _FIRST_CHUNK_CHARACTERS
    with open_bytes(path) as raw:
        stream = io.TextIOWrapper(_bytes_of(path, raw, part), "utf-8-sig", errors="surrogateescape")
        try:
            while text := stream.read(size):
                rest = stream.readline(MAX_LINE_CHARACTERS)
                if len(rest) == MAX_LINE_CHARACTERS:
                    number = line + text.count("\n")
                    raise InputError(
                        f"{source}, line {number}: longer than the limit of "
                        f"{MAX_LINE_CHARACTERS} characters: put each row on its own line"
                    )
                data = _encode(source, text + rest, line)
                yield line, data if data.endswith(b"\n") else data + b"\n"
                line += count_lines(data)
                size = chunk_bytes
        except OSError as error:
            raise read_fault(path, f"after line {line - 1}", error) from error


def _bytes_of(path: Path, raw: BinaryIO, part: range | None) -> BinaryIO:
    if part is not None:
        return pa.PythonFile(raw, "r").get_stream(part.start, len(part))
    codec = CODECS.get(path.suffix.lower())
    return pa.input_stream(raw, compression=codec) if codec else raw


def _encode(source: str, text: str, first_line: int) -> bytes:
    try:
        if (at := text.find("\0")) < 0:
            return text.encode()
    except UnicodeEncodeError as error:
        at = error.start
    if first_line == 1:
        refuse_binary(source, text[:512].encode(errors="surrogateescape"))
    number = first_line + text.count("\n", 0, at)
    raise InputError(f"{source}, line {number}: not UTF-8 text: save it as UTF-8 (iconv converts)")


def split_lines(data: bytes, first_line: int) -> tuple[pa.Array, np.ndarray]:
    """A chunk's lines, with their line ends, and their numbers in the file."""
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1
    offsets = np.concatenate([[0], ends], dtype=np.int32)
    lines = pa.StringArray.from_buffers(len(ends), pa.py_buffer(offsets), pa.py_buffer(data))
    return lines, np.arange(first_line, first_line + len(lines))


class TextFile:
    """A text file whose top is held in memory, so that a reader can be chosen by it."""

    def __init__(
        self, path: Path, chunk_bytes: int, skip_lines: int = 0, comments: bool | None = None
    ) -> None:
        self.source, self.chunk_bytes = source_name(path), chunk_bytes
        self.suffix = plain_suffix(path)
        self.first_line = skip_lines + 1
        self._rest = read_chunks(path, chunk_bytes)
        first = next(self._rest, (1, b""))
        # Skipped lines included: comments there may tell what the file holds.
        self.opening = first[1][: 1 << 16].decode(errors="ignore")
        self._held = b""
        for line, data in itertools.chain([first], self._rest):
            if line < self.first_line and not self._held:
                data = data.split(b"\n", min(self.first_line - line, len(data)))[-1]
            self._held += data
            preface = self._drop_comments(comments)
            if len(self._held) - preface > _FIRST_CHUNK_CHARACTERS // 2:
                break
        marked = _marked_length(_MARKED_LINES, self._held)
        wanted = SAMPLE_LINES
        if marked < len(self._held) and self._held.count(b"\n", 0, marked) >= SAMPLE_LINES // 2:
            wanted += self._held.count(b"\n", 0, marked)
        self.top = b"\n".join([*self._held.split(b"\n", wanted)[:-1], b""]).decode()
        # The lines of `top` that cannot be comments.
        self.plain_lines = [line for line in self.top.split("\n") if line.lstrip()[:1] not in "#%"]

    def chunks(self) -> Iterator[tuple[int, bytes]]:
        """All from `first_line` on, as `read_chunks` gives it. For one call."""
        held, self._held = self._held, b""
        return itertools.chain([(self.first_line, held)] if held else [], self._rest)

    def _drop_comments(self, comments: bool | None) -> int:
        """Keep only the end of a very long preface. Returns the length of what is left of it."""
        if comments is False:
            return 0
        length = _marked_length(_MARKED_LINES if comments else _SURE_COMMENTS, self._held)
        if (surplus := self._held.count(b"\n", 0, length) - SAMPLE_LINES) <= 0:
            return length
        kept = self._held.split(b"\n", surplus)[-1]
        length -= len(self._held) - len(kept)
        self._held, self.first_line = kept, self.first_line + surplus
        return length


def _marked_length(pattern: re.Pattern[bytes], data: bytes) -> int:
    match = pattern.match(data)
    return match.end() if match else 0
