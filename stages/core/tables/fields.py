"""Lines as fields, with quotes that may hold a separator or a line break."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.tables.block import matching
from stages.core.tables.lines import MAX_LINE_CHARACTERS, ended

QUOTED = '"(?:[^"]|"")*"'
BLANKS = " \xa0"
# Reading has turned every CR into a line feed, so one that is met later stands for a break.
_BREAK = b"\r"


def split_fields(lines: pa.Array, delimiter: str, quoted: bool) -> tuple[pa.Array, np.ndarray]:
    """Each line's fields, and whether it has a quote that does not close its field.

    This takes lines of any width, and padding, at a tenth of the speed of Arrow's own parser.
    """
    lines = pc.ascii_trim(lines, " \t\n" if delimiter == " " else "\n")
    gap, padding = ("[ \t]+", "") if delimiter == " " else (re.escape(delimiter), " *")
    if quoted := quoted and bool(pc.match_substring(lines, '"').true_count):
        field = f"(?:{padding}({QUOTED}){padding}|(.*?))(?:{gap}|\n)"
        lines = pc.replace_substring_regex(
            pc.binary_join_element_wise(lines, "", "\n"), field, "\\1\\2\0"
        )
        lines, gap = pc.utf8_slice_codeunits(lines, 0, -1), r"\x00"
    rows = pc.split_pattern_regex(lines, gap)
    fields, is_stray = pc.utf8_trim(rows.flatten(), BLANKS), np.zeros(len(rows), bool)
    if quoted:
        is_whole = matching(fields, f"^{QUOTED}$")
        opens = pc.starts_with(fields, '"').to_numpy(False)
        is_stray[rows.value_parent_indices().to_numpy()[opens & ~is_whole]] = True
        inside = pc.replace_substring(pc.utf8_slice_codeunits(fields, 1, -1), '""', '"')
        fields = pc.if_else(is_whole, pc.utf8_trim(inside, BLANKS), fields)
    return pa.ListArray.from_arrays(rows.offsets, fields), is_stray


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
        if b'"' not in data:
            return data, b""
        parts, done, data = [], 0, ended(data)
        for start in _lines_with_odd_quotes(data):
            if start < done:
                continue
            if row := self._whole.match(data, start):
                lines = row[0].split(b"\n")[:-1]
                if any(len(self._tight_gap.split(line)) != self._width for line in lines[1:]):
                    parts += [data[done:start], _BREAK.join(lines), b"\n" * len(lines)]
                    done = row.end()
            elif len(data) - start < MAX_LINE_CHARACTERS and self._open.match(data, start):
                return b"".join([*parts, data[done:start]]), data[start:]
        return b"".join([*parts, data[done:]]), b""


def _lines_with_odd_quotes(data: bytes) -> list[int]:
    """The start of each line that has an odd count of quotes."""
    characters = np.frombuffer(data, np.uint8)
    starts = np.append(0, np.flatnonzero(characters[:-1] == ord("\n")) + 1)
    return starts[np.bitwise_xor.reduceat(characters == ord('"'), starts)].tolist()
