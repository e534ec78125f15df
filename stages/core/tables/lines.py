"""A text file as chunks of whole lines, read once, so that a pipe serves as well as a file."""

import codecs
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
from stages.core.tables.faults import LayoutError
from stages.core.tables.foreign import refuse_binary
from stages.core.tables.paths import open_bytes, open_random, read_fault, source_name
from stages.core.tables.table import SAMPLE_ROWS

MAX_LINE_CHARACTERS = 2**23
CODECS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2"}
_FIRST_CHUNK_BYTES = 2**20
# Comments at the top of a file are held whole, up to this size.
_MOST_HELD_BYTES = 4 << 20
_MARKED_LINES = re.compile(rb"(?:[ \t]*+(?:[#%].*)?\n)*+")


def plain_suffix(path: Path) -> str:
    """The suffix before that of any compression, in small letters."""
    return (path.with_suffix("") if path.suffix.lower() in CODECS else path).suffix.lower()


def count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def byte_range(path: Path, share: Share) -> range:
    """A share of an uncompressed file, cut at line ends."""
    size = path.stat().st_size
    with io.BufferedReader(open_random(path)) as file:

        def next_line(offset: int) -> int:
            file.seek(offset)
            return offset + len(file.readline()) if offset else 0

        return range(*map(next_line, share.span(size)))


def read_chunks(
    path: Path,
    chunk_bytes: int,
    part: range | None = None,
    line: int = 1,
    encoding: str | None = None,
) -> Iterator[tuple[int, bytes]]:
    """Whole lines as UTF-8 with plain line ends, each chunk with its first line's number.

    The last line may lack its end.
    """
    source, size, rest = source_name(path), _FIRST_CHUNK_BYTES, ""
    decoder = io.IncrementalNewlineDecoder(
        codecs.getincrementaldecoder(encoding or "utf-8")(), True
    )
    try:
        with open_bytes(path) if part is None else open_random(path) as file:
            stream = _bytes_of(path, file, part)
            while True:
                raw, size = stream.read(size), chunk_bytes
                try:
                    text = rest + decoder.decode(raw, final=not raw)
                except UnicodeError as error:
                    raise _not_text(source, raw, line, error, encoding) from error
                end = text.rfind("\n") + 1 if raw else len(text)
                # Files that were joined have a byte-order mark at the start of each.
                data, rest = text[:end].replace("\ufeff", "").encode(errors="replace"), text[end:]
                if "\0" in text:
                    before = text[: text.index("\0")].count("\n")
                    raise _not_text(source, raw, line + before, UnicodeError(), encoding)
                if data:
                    yield line, data
                line += count_lines(data)
                if len(rest) > MAX_LINE_CHARACTERS:
                    raise InputError(
                        f"{source}, line {line}: longer than the limit of {MAX_LINE_CHARACTERS} "
                        "characters: put each row on its own line"
                    )
                if not raw:
                    return
    except OSError as error:
        raise read_fault(path, f"after line {line - 1}", error) from error


def _bytes_of(path: Path, file: BinaryIO | pa.NativeFile, part: range | None) -> BinaryIO:
    if part is not None:
        return file.get_stream(part.start, len(part))  # type: ignore[union-attr]
    codec = CODECS.get(path.suffix.lower())
    return pa.input_stream(file, compression=codec) if codec else file


def _not_text(
    source: str, raw: bytes, line: int, error: UnicodeError, encoding: str | None
) -> InputError:
    refuse_binary(source, raw[:512])
    if isinstance(error, UnicodeDecodeError):
        line += error.object[: error.start].decode(encoding or "utf-8", "ignore").count("\n")
    return LayoutError(
        f"{source}, line {line}: not {encoding or 'UTF-8'} text",
        "give the --encoding that all text files have, such as cp1252, utf-16 or utf-8",
    )


def ended(data: bytes) -> bytes:
    return data if data.endswith(b"\n") else data + b"\n"


def split_lines(data: bytes, first_line: int) -> tuple[pa.Array, np.ndarray]:
    """A chunk's lines, with their line ends, and their numbers in the file."""
    data = ended(data)
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1
    offsets = np.concatenate([[0], ends], dtype=np.int32)
    lines = pa.StringArray.from_buffers(len(ends), pa.py_buffer(offsets), pa.py_buffer(data))
    return lines, np.arange(first_line, first_line + len(lines))


class TextFile:
    """A text file whose top is held in memory, so that a reader can be chosen by it."""

    def __init__(self, path: Path, chunk_bytes: int, encoding: str | None = None) -> None:
        self.source, self.chunk_bytes = source_name(path), chunk_bytes
        self.suffix = plain_suffix(path)
        self._rest = read_chunks(path, chunk_bytes, encoding=encoding)
        self.first_line, self._held = 1, b""
        self.start_at(1)
        # Lines that are skipped later may still tell what the file holds.
        self.preface = self._held[: self._marked_length()][: 1 << 16].decode(errors="ignore")

    def start_at(self, first_line: int) -> None:
        """Pass over the lines above this one, and take `top` from there."""
        chunks, self._held = self.chunks(), b""
        for line, data in chunks:
            if line < first_line:
                lines = data.split(b"\n", min(first_line - line, len(data)))
                data = lines[-1] if len(lines) > first_line - line else b""
            self._held += data
            plain = len(self._held) - self._marked_length()
            if plain > _FIRST_CHUNK_BYTES // 2 or len(self._held) > _MOST_HELD_BYTES:
                break
        self.first_line = first_line if self._held else 1
        wanted = SAMPLE_ROWS + self._held.count(b"\n", 0, self._marked_length())
        self.top = b"\n".join([*ended(self._held).split(b"\n", wanted)[:-1], b""]).decode()
        # The lines of `top` that cannot be comments.
        self.plain_lines = [line for line in self.top.split("\n") if line.lstrip()[:1] not in "#%"]

    def chunks(self) -> Iterator[tuple[int, bytes]]:
        """All from `first_line` on, as `read_chunks` gives it. For one call."""
        held, self._held = self._held, b""
        return itertools.chain([(self.first_line, held)] if held else [], self._rest)

    def _marked_length(self) -> int:
        marked = _MARKED_LINES.match(self._held)
        return marked.end() if marked else 0
