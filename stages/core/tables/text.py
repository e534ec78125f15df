"""Delimited text, read in blocks."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from stages.core.runtime.errors import clip
from stages.core.runtime.share import WHOLE, Share
from stages.core.storage.hashing import string_buffers
from stages.core.tables import dialect
from stages.core.tables.block import SURE_OF_MARK, Block, matching
from stages.core.tables.dialect import BLANK, MARKS, SPACED_MARK, Line
from stages.core.tables.faults import LayoutError, NoRowsError
from stages.core.tables.fields import BLANKS, QUOTED, RowJoiner, split_fields
from stages.core.tables.header import Hints, TopFinder, sure_header, unclear_comment
from stages.core.tables.lines import TextFile, split_lines
from stages.core.tables.options import TextFormat
from stages.core.tables.table import Table
from stages.core.tables.words import is_number

# Only a line that starts with one of these can be blank or a comment.
_TELLING_STARTS = np.isin(np.arange(256), list(b'#% \t,;|"\n\x0b\x0c+:-=`('))
_FOOTER_LINES, _FOOTER_BYTES = 5, 4096
# Of a long run of comments, so many are looked at from each end.
_PREFACE_LINES = 100


def _numbered(top: str, first_line: int) -> list[tuple[int, str]]:
    texts = pa.array(top.split("\n"))
    rows = np.flatnonzero(~matching(texts, BLANK))
    plain = np.append(matching(texts.take(rows), "^ *[#%]"), False).argmin()
    rows = np.delete(rows, slice(_PREFACE_LINES, max(_PREFACE_LINES, plain - _PREFACE_LINES)))
    return list(zip((rows + first_line).tolist(), texts.take(rows).to_pylist(), strict=True))


def _body(numbered: list[tuple[int, str]]) -> list[tuple[int, str]]:
    """The lines that are least likely to be comments."""
    plain = [each for each in numbered if not each[1].lstrip(" ").startswith(MARKS)]
    unspaced = [each for each in numbered if not re.match(SPACED_MARK, each[1])]
    return (plain if len(plain) > 1 else unspaced) or numbered


class TextTable(Table):
    def __init__(self, file: TextFile, asked: TextFormat, hints: Hints) -> None:
        self.source, self._file, self._asked = file.source, file, asked
        lines, sure, body = self._settle_dialect(hints)
        width = dialect.usual_width(body)
        top = TopFinder(file.source, lines, width, self.delimiter, asked, hints).find(sure)
        self._header, self._width = top.header, top.header.filled if top.header else width
        self._width = max(self._width, width)
        rows = [line for line in lines[top.first :] if not line.marked or len(line.fields) == width]
        self._has_numbers_first = all(
            is_number(row.fields[0]) for row in rows[: -_FOOTER_LINES or None] or rows[:1]
        )
        if not (rows := rows[: len(rows) - self._footer_length(rows)]):
            raise NoRowsError(f"{file.source} has no data below its header or comments")
        self._first_line = lines[top.first].number
        self.is_ragged = len({row.filled for row in rows}) > 1
        self._has_short_rows = any(len(row.fields) < self._width for row in rows[:-1])
        titles, *sample = (
            (fields + [""] * self._width)[: self._width]
            for fields in (
                top.header.fields if top.header else [],
                *(row.fields for row in rows if not top.header or row.text != top.header.text),
            )
        )
        columns = [[row[index] for row in sample] for index in range(self._width)]
        super().__init__(file.source, titles, columns, bool(top.header), preface=file.preface)
        self.counts["skipped_lines"] = top.titles
        self._refuse_strays([row.text for row in rows], [row.number for row in rows])

    def _settle_dialect(self, hints: Hints) -> tuple[list[Line], int | None, list[Line]]:
        """The top's lines, the number of one that reads like a header, and the likely rows."""
        file, asked, top = self._file, self._asked, self._file.top
        joined = top
        if asked.quotes is not False:
            joined = RowJoiner(asked.separator or ",;|\t").join(top.encode())[0].decode() or top
        if not (body := _body(_numbered(joined, file.first_line))):
            if asked.skip_lines:
                raise NoRowsError(f"{file.source} is empty below that line: lower --skip-lines")
            raise NoRowsError(f"{file.source} is empty: it needs at least one row of data")
        texts = [text for _, text in body]
        at = None if asked.header is False else sure_header(texts, hints)
        texts, first = texts[at or 0 :], body[at or 0][0]
        if asked.separator or (at is None and hints.is_list(texts[0])):
            self.delimiter = asked.separator or ("," if file.suffix == ".csv" else "\t")
        else:
            header = "" if at is None else texts[0]
            self.delimiter = dialect.find_delimiter(file.source, texts, header)
        self._quoted = bool(asked.quotes)
        if asked.quotes is None:
            self._quoted = dialect.find_quotes(top, texts, self.delimiter)
        numbered = _numbered(joined if self._can_join else top, file.first_line)
        fields = dialect.split([text for _, text in numbered], self.delimiter, self._quoted)
        lines = [Line(*each, own) for each, own in zip(numbered, fields, strict=True)]
        likely = {number for number, _ in _body(numbered) if number >= first}
        return (
            lines,
            None if at is None else first,
            [each for each in lines if each.number in likely],
        )

    @property
    def _can_join(self) -> bool:
        return self._quoted and self.delimiter != " " and len(self.delimiter.encode()) == 1

    def _footer_length(self, lines: list[Line]) -> int:
        """How many of the last lines are a remark, like `Total: 25`. A cut-off row is none."""
        start = len(lines)
        for at in range(len(lines) - 1, max(0, len(lines) - 1 - _FOOTER_LINES), -1):
            line, is_apart = lines[at], lines[at].number > lines[at - 1].number + 1
            is_sum = self._has_numbers_first and re.match(r"(?i)(grand )?total", line.fields[0])
            if not is_sum and at == len(lines) - 1:
                self._check_not_a_sum(line)
            words = line.fields[0] if self.delimiter != " " else line.text
            is_prose = re.search(r"\w:? +\w", words) and re.search(r"[^\W\d]{2}", words)
            is_odd = line.filled == 1 < self._width or (
                self.delimiter == " " and line.filled > self._width
            )
            if not is_sum and not (is_odd and is_prose):
                break
            if is_sum or is_apart or self._has_numbers_first or re.search(r"\d \w|: ", words):
                start = at
        return len(lines) - start

    def _check_not_a_sum(self, last: Line) -> None:
        """Where nodes have names, one may be called `Total`."""
        is_named = re.fullmatch(r"(?i)(grand )?totals?:?", last.fields[0])
        is_like = is_named and self._width > 2 and all(map(is_number, last.fields[1:]))
        if is_like and not self._asked.exact_names:
            raise LayoutError(
                f"{self.source}: the last row, {clip(last.text)}, could be a sum",
                "remove it or, if it is data, give --exact-names",
            )

    def _chunks(self) -> Iterator[tuple[int, bytes, bool]]:
        """Each chunk, and whether it is the last. That one holds all of any footer."""
        chunks = self._file.chunks()
        if self._can_join:
            width = None if self._asked.quotes else self._width
            chunks = RowJoiner(self.delimiter, width).chunks(chunks)
        line, held = next(chunks)
        for next_line, data in chunks:
            if len(data) < _FOOTER_BYTES:
                held += data
            else:
                yield line, held, False
                line, held = next_line, data
        yield line, held, True

    def _read(self, columns: dict[str, int], share: Share) -> Iterator[Block]:
        """Shares are taken row by row, since the count of rows is not known ahead."""
        rows, values = (
            0,
            pa.array(
                [value for each in columns.values() for value in self.sample[each][:200]],
                pa.string(),
            ),
        )
        mark = next((m for m, sure in SURE_OF_MARK.items() if matching(values, sure).any()), None)
        for first_line, data, is_last in self._chunks():
            lines, numbers = self._data_lines(data, first_line)
            if is_last and len(lines):
                lines, numbers = self._without_footer(lines, numbers, data.endswith(b"\n"))
            earlier, rows = rows, rows + len(lines)
            if share != WHOLE:
                own = share.round_robin(earlier, len(lines))
                lines, numbers = lines.take(own), numbers[own]
            if len(lines):
                parsed = self._parse(lines, data, columns)
                parsed = (
                    self._parse_irregular(lines, numbers, columns) if parsed is None else parsed
                )
                yield Block(self.source, "line", numbers, parsed, mark)

    def _data_lines(self, data: bytes, first_line: int) -> tuple[pa.Array, np.ndarray]:
        """The lines that hold rows, with their line ends, and their numbers in the file."""
        lines, numbers = split_lines(data, first_line)
        offsets, characters = string_buffers(lines)
        keep = numbers >= self._first_line
        if self._header:
            repeated = keep & pc.equal(lines, self._header.text + "\n").to_numpy(False)
            self.counts["skipped_lines"] += int(repeated.sum())
            keep &= ~repeated
        telling = np.flatnonzero(keep & _TELLING_STARTS[characters[offsets[:-1]]])
        if len(telling):
            keep[telling] = ~self._blank_or_comment(lines.take(telling), numbers[telling])
        return (lines, numbers) if keep.all() else (lines.filter(keep), numbers[keep])

    def _blank_or_comment(self, lines: pa.Array, numbers: np.ndarray) -> np.ndarray:
        comment = matching(lines, "^ *[#%]") & (self._asked.comments is not False)
        if self._asked.comments is None and comment.any():
            rows = split_fields(lines, self.delimiter, self._quoted)[0]
            like_a_row = (rows.value_lengths().to_numpy() >= self._width) & ~self._too_wide(rows)
            spaced = matching(lines, SPACED_MARK)
            if self.delimiter != " " and (unclear := like_a_row & spaced).any():
                row = int(unclear.argmax())
                raise unclear_comment(self.source, numbers[row], lines[row].as_py()[:-1])
            comment &= spaced | ~like_a_row
        self.counts["skipped_lines"] += int(comment.sum())
        return comment | matching(lines, BLANK)

    def _without_footer(
        self, lines: pa.Array, numbers: np.ndarray, is_ended: bool
    ) -> tuple[pa.Array, np.ndarray]:
        texts = lines[-_FOOTER_LINES - 1 :].to_pylist()
        fields = dialect.split(texts, self.delimiter, self._quoted)
        last = list(map(Line, numbers[-len(texts) :], texts, fields))
        length = self._footer_length(last)
        self.counts["skipped_lines"] += length
        is_short = len(last[-1].fields) < self._width and not (length or self._has_short_rows)
        if is_short and not is_ended:
            raise LayoutError(
                f"{self.source}, line {numbers[-1]}: the file ends within this row",
                "it may be cut short, so copy it again, or else end the line",
            )
        return lines[: len(lines) - length], numbers[: len(lines) - length]

    def _parse(
        self, lines: pa.Array, data: bytes, columns: dict[str, int]
    ) -> dict[str, pa.Array] | None:
        """The columns by Arrow's parser, or None if a line is too irregular to trust it."""
        quoted, delimiter = self._quoted and b'"' in data, self.delimiter
        if len(delimiter.encode()) > 1:
            if quoted or b"\t" in data:
                return None
            lines, delimiter = pc.replace_substring(lines, delimiter, "\t"), "\t"
        elif quoted:
            gap, padding = re.escape(delimiter), "" if delimiter == " " else " *"
            field = f'(?:{QUOTED}|{padding}[^" {gap}\n][^{gap}\n]*{"|" * bool(padding)})'
            if not matching(lines, f"^{field}(?:{gap}{field})*\n").all():
                return None
        elif delimiter == " " and re.search(rb"\t|  | \n|\n |\A | \Z", data):
            lines = pc.replace_substring_regex(lines, "[ \t]+", " ")
            lines = pc.replace_substring_regex(lines, "^ | (\n)", r"\1")
        names = [str(index) for index in range(self._width)]
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(string_buffers(lines)[1]),
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=len(data) + 2
                ),
                pyarrow.csv.ParseOptions(delimiter=delimiter, quote_char='"' if quoted else False),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, pa.string()),
                    include_columns=[str(index) for index in sorted(set(columns.values()))],
                ),
            )
        except pa.ArrowInvalid:
            return None
        if len(table) != len(lines):
            return None
        parsed = {role: table[str(index)].chunk(0) for role, index in columns.items()}
        if b"\xa0" in data:
            return {role: pc.utf8_trim(column, BLANKS) for role, column in parsed.items()}
        if b" " in data and delimiter != " ":
            return {role: pc.ascii_trim(column, " ") for role, column in parsed.items()}
        return parsed

    def _parse_irregular(
        self, lines: pa.Array, numbers: np.ndarray, columns: dict[str, int]
    ) -> dict[str, pa.Array]:
        """A row may be padded, or lack its last fields, which are then null."""
        rows, is_stray = split_fields(lines, self.delimiter, self._quoted)
        self._refuse_strays(lines.filter(is_stray), numbers[is_stray])
        counts = rows.value_lengths().to_numpy()
        # A line that has another separator would pass for a row of one field.
        is_unsplit = (counts == 1) & (self._width > 1) & matching(lines, "[\t,;|]")
        if (wrong := self._too_wide(rows) | is_unsplit).any():
            row = int(wrong.argmax())
            raise LayoutError(
                f"{self.source}, line {numbers[row]}: {counts[row]} field(s) where the other rows "
                f"have {self._width}, split at {self.delimiter!r}",
                "mend the line or, if that is not the separator, give --delimiter",
            )
        starts = rows.offsets.to_numpy()[:-1]
        return {
            role: rows.values.take(pa.array(starts + index, mask=counts <= index))
            for role, index in columns.items()
        }

    def _too_wide(self, rows: pa.Array) -> np.ndarray:
        extra = pc.list_slice(rows, self._width)
        return pc.not_equal(pc.binary_join(extra, ""), "").to_numpy(False)

    def _refuse_strays(self, texts: pa.Array | list[str], numbers: np.ndarray | list[int]) -> None:
        is_stray = split_fields(pa.array(texts, pa.string()), self.delimiter, self._quoted)[1]
        if is_stray.any():
            raise LayoutError(
                f"{self.source}, line {numbers[is_stray.argmax()]}: a quote does not close its "
                "field on this line",
                "mend it, give --no-quotes if quotes are part of names, or give --quotes if "
                "quoted text spans lines",
            )
