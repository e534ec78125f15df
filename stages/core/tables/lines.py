"""A text file as chunks of whole lines, read once, so that a pipe serves as well as a file."""

import io
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from stages.core.runtime.errors import InputError
from stages.core.runtime.share import Share

MAX_LINE_CHARACTERS = 2**23
CODECS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2"}
_FIRST_CHUNK_CHARACTERS = 2**20


def source_name(path: Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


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
    with sys.stdin.buffer if str(path) == "-" else path.open("rb") as raw:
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
            raise InputError(
                f"{source}, after line {line - 1}: {error}: the file is cut short or "
                "damaged, so copy it again"
            ) from error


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
    number = first_line + text.count("\n", 0, at)
    raise InputError(
        f"{source}, line {number}: not UTF-8 text: save it as UTF-8 (iconv converts), "
        "or give a compressed file its suffix"
    )
