"""Tell a text table's header from its title, its comments and its first row of data, or ask."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from stages.core.runtime.errors import clip
from stages.core.tables.dialect import MARKS, SPACED_MARK, Line, rough_fields, split
from stages.core.tables.faults import LayoutError
from stages.core.tables.options import TextFormat
from stages.core.tables.words import is_id, is_number, is_thing, is_title, letters_of

# A title has at most so many lines.
TITLE_LINES = 30


@dataclass(frozen=True)
class Hints:
    """What the caller knows of a file before it is opened."""

    # The titles, in small letters, that the user says the header has.
    names: frozenset[str] = frozenset()
    # Whether a word is a title here: the name of a type, or a title of an earlier file.
    knows: Callable[[str], bool] = lambda _: False
    # How to name the columns, where `--header` and `--skip-lines` would change other files too.
    remedy: str | None = None
    # Whether the first line shows a list of names, each of which may hold any separator.
    is_list: Callable[[str], bool] = lambda _: False


class Top(NamedTuple):
    """`first` is the index of the first line of data, and `titles` counts a title's lines."""

    header: Line | None
    first: int
    titles: int = 0


def names_columns(fields: list[str], hints: Hints | None = None) -> bool:
    """Whether a row's own words show it to be a header."""
    named = [field for field in fields if field]
    if named and (letters_of(named[0]) == "node" or is_id(named[0])):
        return True
    if not named or any(map(is_number, named)):
        return False
    known = sum(map(is_title, named)) >= min(2, len(named))
    return known or bool(hints and any(map(hints.knows, named)))


def _has_usual_word(title: str, values: set[str]) -> bool:
    """Such as `customer_no` and `id_usuario`, unless the rows go on with `customer_ann`."""
    stem = title.split("_")[0]
    is_usual = (stem == "id" or is_thing(stem)) and not any(v.startswith(stem) for v in values)
    return is_usual or is_thing(title) or is_title(title)


def sure_header(texts: list[str], hints: Hints) -> int | None:
    """The first line that has the user's names, or else the first that has two usual titles."""
    rows = [[field for field in rough_fields(text) if field] for text in texts[:TITLE_LINES]]
    if hints.names:
        found = (hints.names <= {field.lower() for field in row} for row in rows)
    else:
        long_titles = ([each for each in row if each[1:2].isalpha()] for row in rows)
        found = (
            sum(is_title(each) or hints.knows(each) for each in row) > 1
            and (len(row) == len(set(row)) and not any(map(is_number, whole)))
            # A title in prose has such words too.
            and (all(map(is_title, row)) or re.search(r"[\t,;|]|::", text) is not None)
            for row, whole, text in zip(long_titles, rows, texts, strict=False)
        )
    return next((at for at, is_header in enumerate(found) if is_header), None)


def unclear_comment(source: str, number: int, text: str) -> LayoutError:
    return LayoutError(
        f"{source}, line {number}: {clip(text)} could be a comment or data",
        "give --comments to skip all lines that start with # or %, or --no-comments to read them",
    )


def counts_up(fields: list[str], stem: str = "") -> bool:
    """Whether values count from 0 or 1, like an index, or with a `stem` like R's `V1, V2`."""
    runs = (range(start, start + len(fields)) for start in (0, 1))
    return any(fields == [f"{stem}{number}" for number in run] for run in runs)


@dataclass(frozen=True)
class TopFinder:
    """`lines` are the file's first ones that are not blank, and `width` is their usual one."""

    source: str
    lines: list[Line]
    width: int
    delimiter: str
    asked: TextFormat
    hints: Hints

    def find(self, sure: int | None) -> Top:
        """`sure` is the number of a line that has the words of a header."""
        commented, titles = None, list[Line]()
        for index, line in enumerate(self.lines):
            if line.marked and self.asked.comments is not False:
                bare = line._replace(
                    fields=split([line.text.lstrip("#% ")], self.delimiter, True)[0]
                )
                if self._is_commented_header(bare):
                    commented = line if self._has_names(line) else bare
                    continue
                if self._is_comment(index):
                    continue
            if line.number == sure and titles and not self._is_title(titles):
                raise self._unclear_title(titles)
            if line.number == sure or (line.number > (sure or 0) and self._may_start(line)):
                break
            titles.append(line)
        else:
            return Top(commented, len(self.lines))
        if commented and (self._has_names(commented) or not names_columns(line.fields)):
            return Top(commented, index)
        if self.asked.header is not False and self._is_header(index):
            return Top(self._as_wide_as_rows(line, index + 1), index + 1, len(titles))
        if titles and len(titles[-1].fields) == self.width - 1 > 1 and titles[-1].text[0] == '"':
            return Top(self._as_wide_as_rows(titles[-1], index), index, len(titles) - 1)
        is_apart = titles and line.number > titles[-1].number + 1 and self.width > 1
        if titles and not (is_apart and all(title.filled == 1 for title in titles)):
            raise self._unclear_title(titles)
        return Top(None, index, len(titles))

    def _doubt(self, cause: str, remedy: str) -> LayoutError:
        return LayoutError(f"{self.source}, {cause}", self.hints.remedy or remedy)

    def _unclear_title(self, titles: list[Line]) -> LayoutError:
        return self._doubt(
            f"line {titles[0].number}: {clip(titles[0].text)} could be a title, or a row with "
            f"{titles[0].filled} field(s) where others have {self.width}",
            f"mend it or, if it is a title, give --skip-lines {titles[-1].number}",
        )

    def _has_names(self, line: Line) -> bool:
        return bool(self.hints.names) and self.hints.names <= {f.lower() for f in line.fields}

    def _may_start(self, line: Line) -> bool:
        if line.filled > self.width:
            return names_columns(line.fields, self.hints)
        return len(line.fields) >= self.width and line.filled >= min(2, self.width)

    def _is_title(self, titles: list[Line]) -> bool:
        """Whether the lines above a header are prose. A row of data could stand there too."""
        values = {field for line in self.lines[len(titles) :] for field in line.fields}
        after = self.lines[self.lines.index(titles[-1]) + 1]
        rows = [line for line in titles if line.filled == self.width > 1]
        return after.number > titles[-1].number + 1 or all(
            " " in "".join(row.fields) and values.isdisjoint(row.fields) for row in rows
        )

    def _as_wide_as_rows(self, header: Line, first: int) -> Line:
        """R's write.table quotes the rows' names, and gives their column no title."""
        if len(header.fields) >= self.width:
            return header
        rows = self.lines[first:]
        are_named = len({row.fields[0] for row in rows if row.text[0] == '"'}) == len(rows)
        if len(header.fields) == self.width - 1 and header.text[0] == '"' and are_named:
            return header._replace(fields=["", *header.fields])
        raise self._doubt(
            f"line {header.number}: the header has {len(header.fields)} title(s), and the rows "
            f"have {self.width} fields",
            f"give each column a title, or give --skip-lines {header.number}",
        )

    def _is_commented_header(self, bare: Line) -> bool:
        if self.asked.header is False or len(bare.fields) != self.width or self.width < 2:
            return False
        titles = (is_title(field) or self.hints.knows(field) for field in bare.fields)
        marked = bare._replace(fields=split([bare.text], self.delimiter, quoted=True)[0])
        return self._has_names(bare) or self._has_names(marked) or all(titles)

    def _is_comment(self, index: int) -> bool:
        """A marked line above the data is a comment, unless it could be a row about a hashtag."""
        line = self.lines[index]
        if self.asked.comments or not self._is_like_a_row(line):
            return True
        plain = next((at for at, each in enumerate(self.lines) if not each.marked), None)
        if plain is None:
            return False
        if names_columns(self.lines[plain].fields, self.hints):
            return True
        rows = filter(self._is_like_a_row, self.lines[plain:])
        if any(field.startswith(MARKS) for row in rows for field in row.fields):
            return False
        raise unclear_comment(self.source, line.number, line.text)

    def _is_like_a_row(self, line: Line) -> bool:
        return len(line.fields) == self.width and not re.match(SPACED_MARK, line.text)

    def _is_header(self, index: int) -> bool:
        line = self.lines[index]
        fields = [field for field in line.fields if field]
        # pandas numbers columns that have no names, and leaves a gap above the index.
        is_numbered = fields[0] == "0" and counts_up(fields)
        if self.asked.header or self._has_names(line) or (is_numbered and not line.fields[0]):
            return True
        below = self.lines[index + 1 :]
        rows = [each.fields for each in below if each.text != line.text and each.filled > 1]
        rows = rows if self.width > 1 else [each.fields for each in below]
        values = {value for row in rows for value in row}
        stems = {value.rstrip("0123456789") for value in values if value[-1:].isdigit()}
        words = [field for field in fields if not is_number(field)]
        # `node1` above `node7` is one more node.
        like_data = [
            w in values or (w[-1].isdigit() and w.rstrip("0123456789") in stems) for w in words
        ]
        unclear = self._doubt(
            f"line {line.number}: {clip(line.text)} could be a header",
            "give --header if it names the columns, or --no-header if it is data",
        )
        over_numbers = any(
            title
            and not is_number(title)
            and any(column)
            and all(map(is_number, filter(None, column)))
            for title, column in zip(line.fields, zip(*rows, strict=False), strict=False)
        )
        if names_columns(fields, self.hints):
            if over_numbers or not any(like_data):
                return True
            # Single letters and numbered words are common names of nodes.
            if any(len(word) == 1 or word[-1].isdigit() for word in words):
                return False
            if all(like_data) or not all(is_title(w) or self.hints.knows(w) for w in words):
                raise unclear
            return True
        if is_numbered and len(fields) > 1 and values and not any(map(is_number, values)):
            raise unclear
        if len(words) < len(fields) or not rows or not values.isdisjoint(fields):
            return False
        known = sum(_has_usual_word(word, values) and not word[-1].isdigit() for word in words)
        is_above_index = not line.fields[0] and all(row[0] for row in rows)
        if known >= min(2, len(words)) or is_above_index:
            return True
        if over_numbers:
            if len(rows) < 3 and not known and not self.hints.remedy:
                raise unclear
            return True
        if len(fields) > 1 and counts_up(fields, fields[0][:-1]) and not any(like_data):
            raise unclear
        return False
