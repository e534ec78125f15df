"""Settle a text table's separator, title and header from its first lines, or ask."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from stages.core.runtime.errors import clip, clip_all
from stages.core.tables.faults import LayoutError, NoRowsError
from stages.core.tables.lines import SAMPLE_LINES
from stages.core.tables.options import TextFormat
from stages.core.tables.words import is_number, role_of

MARKS = ("#", "%")
BLANK = r'^(?:[\s,;|]|"")*$'
SPACED_MARK = r"^\s*[#%]+(?: |$)"
_ASK_HEADER = "give --header if it names the columns, or --no-header if it is data"
_PLAIN_HEADER = "start the file with a header of the usual names, like `node`"
# Stands for a separator of several characters, since `csv` takes only one.
_ONE_SEPARATOR = "\x01"


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quoted: bool
    comments: bool | None
    width: int
    header: list[str] | None
    header_text: str | None
    lines_above: int
    title_lines: int
    sample: list[list[str]]


class _Line(NamedTuple):
    number: int
    text: str
    fields: list[str]

    @property
    def marked(self) -> bool:
        return self.text.lstrip(" ").startswith(MARKS)


def split_line(text: str, delimiter: str, quoted: bool) -> list[str]:
    """One line's fields. Raises `csv.Error` on a stray quote."""
    if delimiter == " ":
        text = text.replace("\t", " ").strip(" ")
    if quoted and '"' in text and len(delimiter) > 1:
        fields = split_line(text.replace(delimiter, _ONE_SEPARATOR), _ONE_SEPARATOR, quoted)
        return [field.replace(_ONE_SEPARATOR, delimiter) for field in fields]
    if quoted and '"' in text:
        tight = re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', text) if delimiter != " " else text
        fields = next(csv.reader([tight], delimiter=delimiter, skipinitialspace=True, strict=True))
    else:
        fields = re.split(" +", text) if delimiter == " " else text.split(delimiter)
    return [field.strip(" ") for field in fields]


def filled_width(fields: list[str]) -> int:
    """The count of fields, less the empty ones that a spreadsheet pads a row with."""
    return max((index + 1 for index, field in enumerate(fields) if field), default=0)


def settle(
    source: str, top: str, first_line: int, asked: TextFormat, names: frozenset[str] = frozenset()
) -> Dialect:
    """`names`, in small letters, are columns that the user says the header has."""
    numbered = [
        (number, text)
        for number, text in enumerate(top.split("\n"), first_line)
        if not re.match(BLANK, text)
    ]
    if not numbered and asked.skip_lines:
        raise NoRowsError(f"{source} is empty below line {asked.skip_lines}: lower --skip-lines")
    if not numbered:
        raise NoRowsError(f"{source} is empty: it needs at least one row of data")
    if numbered[0][1].startswith("%%MatrixMarket"):
        raise LayoutError(
            f"{source} is a Matrix Market file, not a table",
            "give --format mtx",
            "save its rows as CSV or Parquet",
        )
    plain = [text for _, text in numbered if not text.lstrip(" ").startswith(MARKS)]
    unspaced = [text for _, text in numbered if not re.match(SPACED_MARK, text)]
    body = (plain if len(plain) > 1 else unspaced) or [text for _, text in numbered]
    delimiter = asked.separator or _find_delimiter(source, body)
    quoted = _find_quotes(body, delimiter) if asked.quotes is None else asked.quotes
    lines = [
        _Line(number, text, loose_fields(text, delimiter, quoted)) for number, text in numbered
    ]
    width = _usual_width([loose_fields(text, delimiter, quoted) for text in body])

    named = None if asked.header is False else _named_header(lines, names, delimiter, width)
    header, first, titles = named or _find_top(source, lines, width, delimiter, asked)
    rows = [line for line in lines[first:] if not line.marked or len(line.fields) == width]
    if not rows:
        raise NoRowsError(f"{source} has no data below its header or comments")
    width = max(width, filled_width(header.fields)) if header else width
    return Dialect(
        delimiter=delimiter,
        quoted=quoted,
        comments=asked.comments,
        width=width,
        header=header.fields[:width] if header else None,
        header_text=header.text if header else None,
        lines_above=lines[first].number - 1,
        title_lines=titles,
        sample=[line.fields[:width] for line in rows if len(line.fields) >= width],
    )


def loose_fields(text: str, delimiter: str, quoted: bool) -> list[str]:
    """A stray quote is passed over here. It is reported when its line is read."""
    if quoted and '"' in text:
        with suppress(csv.Error):
            return split_line(text, delimiter, quoted)
    return split_line(text, delimiter, quoted=False)


def rough_fields(text: str) -> list[str]:
    """A line's words, before the separator is known."""
    fields = re.split(r"[\t,;|]|::", text)
    return [field.strip(' "') for field in (fields if len(fields) > 1 else text.split())]


def _find_delimiter(source: str, texts: list[str]) -> str:
    def agreement(delimiter: str) -> float:
        """The share of lines that split into the same number of fields, two or more."""
        counts = Counter(
            len(loose_fields(text, delimiter, delimiter != "\t")) for text in texts[:200]
        )
        del counts[1]
        return max(counts.values(), default=0) / min(len(texts), 200)

    if 2 * sum("\t" in text.strip() for text in texts) >= len(texts):
        if all(re.search(r"(^|\t)\d+ +\d+(\t|$)", text) for text in texts):
            raise LayoutError(
                f"{source} separates numbers with both tabs and spaces",
                "give --delimiter space to split at both, or --delimiter tab",
                "use one of the two",
            )
        return "\t"
    shares = {delimiter: agreement(delimiter) for delimiter in ",;|"}
    best = [delimiter for delimiter, share in shares.items() if share == max(shares.values())]
    if shares[best[0]] == 0 or shares[best[0]] < min(0.5, agreement(" ")):
        return " "
    # `a b 0,5` and `Paris,TX Austin,TX`: the other reading leaves a space inside a field.
    if (
        all(" " in "".join(loose_fields(text, best[0], True)) for text in texts)
        and agreement(" ") == 1
    ):
        best += [" "] * all(not re.search(r'[,;|] | [,;|]|"', text) for text in texts)
    if len(best) > 1:
        raise LayoutError(
            f"{source} could be separated by any of {clip_all(best)}",
            "choose with --delimiter",
            "separate its fields with tabs",
        )
    return best[0]


def _find_quotes(texts: list[str], delimiter: str) -> bool:
    """With tabs a quote is text, unless a whole column is wrapped in them."""
    if delimiter != "\t":
        return True
    rows = [text.split("\t") for text in texts[len(texts) // 2 :]]
    columns = zip(*rows, strict=False)
    return any(all(re.fullmatch(r'"(?:[^"]|"")*"', value) for value in each) for each in columns)


def _usual_width(rows: list[list[str]]) -> int:
    """The commonest count of fields, less trailing columns that are empty throughout."""
    counts = Counter(len(row) for row in rows)
    usual = max(counts, key=lambda count: (counts[count], count > 1))
    return max(filled_width(row) for row in rows if len(row) == usual)


def names_columns(fields: list[str]) -> bool:
    named = [field for field in fields if field]
    known = sum(role_of(field) is not None for field in named)
    if not named or any(map(is_number, named)):
        return False
    return known >= min(2, len(named)) or named[0].lower() == "node"


def _named_header(
    lines: list[_Line], names: frozenset[str], delimiter: str, width: int
) -> tuple[_Line, int, int] | None:
    """Like `_find_top`, if the first row, or a comment above it, has all of `names`."""
    first_row = next((at for at, line in enumerate(lines) if not line.marked), len(lines) - 1)
    for index in range(first_row, -1, -1) if names else ():
        line = lines[index]
        bare = line._replace(fields=loose_fields(line.text.lstrip("#% "), delimiter, quoted=True))
        for header in (line, bare):
            if len(header.fields) == width and names <= {each.lower() for each in header.fields}:
                return header, index + 1, 0
    return None


def _find_top(
    source: str, lines: list[_Line], width: int, delimiter: str, asked: TextFormat
) -> tuple[_Line | None, int, int]:
    """The header, the index of the first line of data, and the count of title lines."""
    commented_header = None
    titles: list[_Line] = []
    marks_are_comments = cache(lambda: _marks_are_comments(lines, width))
    for line in lines:
        if line.marked and asked.comments is not False:
            bare = loose_fields(line.text.lstrip("#% "), delimiter, quoted=True)
            if len(bare) == width and all(role_of(field) for field in bare) and width > 1:
                commented_header = line._replace(fields=bare)
                continue
            if asked.comments or _is_comment(source, line, width, marks_are_comments):
                continue
        filled = filled_width(line.fields)
        if len(line.fields) >= width and (filled == width or 1 < filled < width):
            break
        if filled > width and names_columns(line.fields):
            break
        titles.append(line)
    else:
        return None, len(lines), 0

    index = lines.index(line)
    below = [other for other in lines[index + 1 :] if len(other.fields) >= width]
    if asked.header is not False and _is_header(source, line, below, asked.header is True):
        forced = asked.header and commented_header and not names_columns(line.fields)
        if not forced:
            return line, index + 1, len(titles)
    set_apart = titles and line.number > titles[-1].number + 1 and width > 1
    if titles and not (set_apart and all(filled_width(title.fields) == 1 for title in titles)):
        raise LayoutError(
            f"{source}, line {titles[0].number}: {filled_width(titles[0].fields)} field(s) where "
            f"the rows below have {width}",
            f"mend it or, if it is a title, give --skip-lines {titles[-1].number}",
            "mend or delete it",
        )
    return (None if asked.header is False else commented_header), index, len(titles)


def _like_a_row(line: _Line, width: int) -> bool:
    return len(line.fields) == width and not re.match(SPACED_MARK, line.text)


def _is_comment(source: str, line: _Line, width: int, verdict: Callable[[], bool | None]) -> bool:
    """A marked line above the data is a comment, unless it could be a row about a hashtag."""
    if not _like_a_row(line, width):
        return True
    if verdict() is None:
        raise unclear_comment(source, line.number, line.text)
    return bool(verdict())


def _marks_are_comments(lines: list[_Line], width: int) -> bool | None:
    """Whether marked top lines as wide as a row are comments. None if nothing tells."""
    start = next(at for at, line in enumerate(lines) if line.marked and _like_a_row(line, width))
    plain = next((at for at in range(start, len(lines)) if not lines[at].marked), None)
    if plain is not None and names_columns(lines[plain].fields):
        return True
    # In a sorted file all the hashtags come first.
    if plain is None or plain >= SAMPLE_LINES:
        return False
    rows = (line for line in lines[plain:] if _like_a_row(line, width))
    return False if any(field.startswith(MARKS) for row in rows for field in row.fields) else None


def unclear_comment(source: str, number: int, text: str) -> LayoutError:
    return LayoutError(
        f"{source}, line {number}: {clip(text)} could be a comment or data",
        "give --comments to skip all lines that start with # or %, or --no-comments to read them",
        "delete it if it is a comment, and else put its first field in double quotes",
    )


def _numbered(fields: list[str]) -> bool:
    """Whether the words count up, like `protein1, protein2` or R's `V1, V2, V3`."""
    stem = fields[0][:-1]
    counts = (range(len(fields)), range(1, len(fields) + 1))
    return len(fields) > 1 and any(fields == [f"{stem}{n}" for n in each] for each in counts)


def _is_header(source: str, line: _Line, below: list[_Line], asked: bool) -> bool:
    # pandas numbers columns that have no names, and leaves a gap above the index.
    if asked or (line.fields[0] == "" and line.fields[1:2] == ["0"] and _numbered(line.fields[1:])):
        return True
    fields = [field for field in line.fields if field]
    rows = [other.fields for other in below if other.text != line.text]
    values = {value for row in rows for value in row}
    stems = {value.rstrip("0123456789") for value in values if value[-1:].isdigit()}
    # `node1` above `node7` is one more node.
    like_data = [
        field in values or (field[-1].isdigit() and field.rstrip("0123456789") in stems)
        for field in fields
    ]
    unclear = LayoutError(
        f"{source}, line {line.number}: {clip(line.text)} could be a header",
        _ASK_HEADER,
        _PLAIN_HEADER,
    )
    if names_columns(fields):
        if not any(like_data):
            return True
        if all(len(field) > 1 and not field[-1].isdigit() for field in fields):
            if all(like_data) or not all(map(role_of, fields)):
                raise unclear
            return True
        return False
    for other in below[:3]:
        named = [field for field in other.fields if field]
        unique = sum(value in named for row in rows for value in row) == len(named)
        if unique and len(named) > 1 and all(role_of(f) and f[1:].isalpha() for f in named):
            raise LayoutError(
                f"{source}, line {other.number}: {clip(other.text)} looks like a header below data",
                f"give --skip-lines {other.number - 1} if the lines above are a title, or "
                "--no-header",
                "delete the lines above it",
            )
    if any(map(is_number, fields)) or not rows:
        return False
    over_numbers = any(all(map(is_number, column)) for column in zip(*rows, strict=False))
    if _numbered(fields) and not (over_numbers or any(like_data) or any(map(_numbered, rows))):
        raise unclear
    if not over_numbers or any(field in values for field in fields):
        return False
    if len(rows) < 3 and not any(map(role_of, fields)):
        raise unclear
    return True
