"""Delimited text, read in blocks."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from stages.core.runtime.share import WHOLE, Share
from stages.core.storage.hashing import string_buffers
from stages.core.tables import dialect
from stages.core.tables.block import Block
from stages.core.tables.faults import LayoutError
from stages.core.tables.lines import TextFile, split_lines
from stages.core.tables.quoting import BREAK, RowJoiner

# Only a line that starts with one of these can be blank or a comment.
_TELLING_STARTS = np.isin(np.arange(256), list(b'#% \t,;|"\n\x0b\x0c'))


def _can_join(delimiter: str) -> bool:
    return delimiter != " " and len(delimiter.encode()) == 1


def _settle(
    file: TextFile, asked: dialect.TextFormat, names: frozenset[str]
) -> tuple[dialect.Dialect, bool]:
    """The dialect, and whether the top has quoted fields that span lines."""
    if asked.quotes is not False and '"' in file.top and _can_join(asked.separator or ","):
        top, rest = RowJoiner(asked.separator or ",;|\t").join(file.top.encode())
        # With tabs a quote may be text, so lines that fit as they are stay apart.
        tabs = {line.count("\t") for line in file.top.split("\n") if line and line[0] not in "#%"}
        if BREAK.encode() in top and (asked.quotes or len(tabs) > 1 or tabs == {0}):
            quoted = replace(asked, quotes=True)
            form = dialect.settle(file.source, top.decode(), file.first_line, quoted, names)
            guarded = RowJoiner(form.delimiter, form.width).join(file.top.encode())
            return form, guarded == (top, rest)
    return dialect.settle(file.source, file.top, file.first_line, asked, names), False


class TextTable:
    def __init__(
        self, file: TextFile, asked: dialect.TextFormat, names: frozenset[str] = frozenset()
    ) -> None:
        self.source = file.source
        form, spans_lines = _settle(file, asked, names)
        self._dialect, self._chunks = form, file.chunks()
        if form.quoted and _can_join(form.delimiter):
            trusted = spans_lines or asked.quotes
            joiner = RowJoiner(form.delimiter, None if trusted else form.width)
            self._chunks = joiner.chunks(self._chunks)
        self.width, self.header, self.sample = form.width, form.header, form.sample
        self.skipped_lines = form.title_lines

    def blocks(self, columns: Sequence[int], share: Share = WHOLE) -> Iterator[Block]:
        """Shares are taken row by row, since the count of rows is not known ahead."""
        rows = 0
        for first_line, data in self._chunks:
            lines, numbers = self._data_lines(data, first_line)
            earlier, rows = rows, rows + len(lines)
            if share != WHOLE:
                own = share.round_robin(earlier, len(lines))
                lines, numbers = lines.take(own), numbers[own]
            if len(lines):
                parsed = self._parse(lines, data, columns) or self._parse_slowly(
                    lines, numbers, columns
                )
                yield Block(self.source, "line", numbers, parsed)

    def _data_lines(self, data: bytes, first_line: int) -> tuple[pa.Array, np.ndarray]:
        """The lines that hold rows, with their line ends, and their numbers in the file."""
        lines, numbers = split_lines(data, first_line)
        offsets, characters = string_buffers(lines)
        keep = numbers > self._dialect.lines_above
        if self._dialect.header_text is not None:
            repeated = keep & pc.equal(lines, self._dialect.header_text + "\n").to_numpy(False)
            self.skipped_lines += int(repeated.sum())
            keep &= ~repeated
        telling = np.flatnonzero(keep & _TELLING_STARTS[characters[offsets[:-1]]])
        if len(telling):
            keep[telling] = ~self._blank_or_comment(lines.take(telling), numbers[telling])
        return (lines, numbers) if keep.all() else (lines.filter(keep), numbers[keep])

    def _blank_or_comment(self, lines: pa.Array, numbers: np.ndarray) -> np.ndarray:
        def matching(pattern: str) -> np.ndarray:
            return pc.match_substring_regex(lines, pattern).to_numpy(False)

        form = self._dialect
        comment = matching("^ *[#%]") & (form.comments is not False)
        if form.comments is None and comment.any():
            field, gap = self._field_pattern(), re.escape(form.delimiter)
            gap = "[ \t]+" if form.delimiter == " " else gap
            like_a_row = matching(f"^ *{field}(?:{gap}{field}){{{form.width - 1}}}(?:{gap})*\n")
            spaced = matching(dialect.SPACED_MARK)
            if form.delimiter != " " and (unclear := like_a_row & spaced).any():
                row = int(unclear.argmax())
                raise dialect.unclear_comment(self.source, numbers[row], lines[row].as_py()[:-1])
            comment &= spaced | ~like_a_row
        self.skipped_lines += int(comment.sum())
        return comment | matching(dialect.BLANK)

    def _field_pattern(self) -> str:
        delimiter = self._dialect.delimiter
        if len(delimiter) > 1:
            return ".*"
        gap = " \t" if delimiter == " " else re.escape(delimiter)
        some = "+" if delimiter == " " else "*"
        if not self._dialect.quoted:
            return f"[^{gap}\n]{some}"
        bare = f'[^" {gap}\n][^{gap}\n]*'
        return f'(?:"(?:[^"]|"")*"|{bare})' if delimiter == " " else f'(?:"(?:[^"]|"")*"| *{bare}|)'

    def _parse(self, lines: pa.Array, data: bytes, columns: Sequence[int]) -> list[pa.Array] | None:
        """The columns by pyarrow's parser, or None if a line is too irregular to trust it."""
        form = self._dialect
        quoted, delimiter = form.quoted and b'"' in data, form.delimiter
        if len(delimiter.encode()) > 1:
            if quoted or b"\t" in data:
                return None
            lines, delimiter = pc.replace_substring(lines, delimiter, "\t"), "\t"
        elif quoted:
            field = self._field_pattern()
            regular = f"^{field}(?:{re.escape(form.delimiter)}{field})*\n"
            if not pc.all(pc.match_substring_regex(lines, regular)).as_py():
                return None
        elif form.delimiter == " " and re.search(rb"\t|  | \n|\n |\A ", data):
            lines = pc.replace_substring_regex(lines, "[ \t]+", " ")
            lines = pc.replace_substring_regex(lines, "^ | (\n)", r"\1")
        names = [str(index) for index in range(form.width)]
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(string_buffers(lines)[1]),
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=len(data) + 1
                ),
                pyarrow.csv.ParseOptions(delimiter=delimiter, quote_char='"' if quoted else False),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False, column_types=dict.fromkeys(names, pa.string())
                ),
            )
        except pa.ArrowInvalid:
            return None
        if len(table) != len(lines):
            return None
        parsed = [table.column(index).chunk(0) for index in columns]
        return [pc.ascii_trim(column, " ") for column in parsed] if b" " in data else parsed

    def _parse_slowly(
        self, lines: pa.Array, numbers: np.ndarray, columns: Sequence[int]
    ) -> list[pa.Array]:
        """Line by line: accepts padding, and names the line that is at fault."""
        form = self._dialect
        rows = []
        for line, number in zip(lines.to_pylist(), numbers, strict=True):
            try:
                fields = dialect.split_line(line[:-1], form.delimiter, form.quoted)
            except csv.Error as error:
                raise self._open_quote(number) from error
            if len(fields) < form.width or any(fields[form.width :]):
                if BREAK in line or (form.delimiter == "\t" and line.count('"') % 2):
                    raise self._open_quote(number)
                raise LayoutError(
                    f"{self.source}, line {number}: {len(fields)} field(s) where the other rows "
                    f"have {form.width}, split at {form.delimiter!r}",
                    "mend the line or, if that is not the separator, give --delimiter",
                    "mend the line",
                )
            rows.append(fields)
        return [pa.array([row[index] for row in rows], pa.string()) for index in columns]

    def _open_quote(self, number: int) -> LayoutError:
        return LayoutError(
            f"{self.source}, line {number}: a quote does not close its field on this line",
            "mend it, give --no-quotes if quotes are part of names, or give --quotes if quoted "
            "text spans lines",
            "mend it, or save the table as Parquet",
        )
