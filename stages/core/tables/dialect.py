"""Settle a text table's separator and quotes from its first lines, or ask."""

import re
from collections import Counter
from typing import NamedTuple

import pyarrow as pa

from stages.core.runtime.errors import clip_all
from stages.core.tables.faults import LayoutError
from stages.core.tables.fields import QUOTED, RowJoiner, split_fields

MARKS = ("#", "%")
# Lines that hold no row: empty ones, a table's rules, and what Excel and databases add.
BLANK = (
    r'^(?:(?:[\s,;|]|"")*|[\s,;|+:]*(?:[-=]{2,}[\s,;|+:]*)+|```\w*|sep=.'
    r"|\(\d+ rows?\b[^()]*\))[\s,;|]*$"
)
SPACED_MARK = r"^\s*[#%]+(?: |$)"


class Line(NamedTuple):
    number: int
    text: str
    fields: list[str]

    @property
    def marked(self) -> bool:
        return self.text.lstrip(" ").startswith(MARKS)

    @property
    def filled(self) -> int:
        """The count of fields, less the empty ones that a spreadsheet pads a row with."""
        return max((index + 1 for index, field in enumerate(self.fields) if field), default=0)


def split(texts: list[str], delimiter: str, quoted: bool) -> list[list[str]]:
    return split_fields(pa.array(texts, pa.string()), delimiter, quoted)[0].to_pylist()


def rough_fields(text: str) -> list[str]:
    """A line's words, before the separator is known."""
    fields = re.split(r"[\t,;|]|::", text)
    return [field.strip(' "') for field in (fields if len(fields) > 1 else text.split())]


def find_delimiter(source: str, texts: list[str], header: str) -> str:
    """`header` is the line that surely names the columns, if there is one."""
    texts = texts[:200]

    def agreement(delimiter: str) -> float:
        """The share of lines that split into the same number of fields, two or more."""
        counts = Counter(map(len, split(texts, delimiter, quoted=True)))
        del counts[1]
        return max(counts.values(), default=0) / len(texts)

    if "\t" in header.strip() or 2 * sum("\t" in text.strip() for text in texts) >= len(texts):
        if all(re.search(r"(^|\t)\d+ +\d+(\t|$)", text) for text in texts):
            raise LayoutError(
                f"{source} separates numbers with both tabs and spaces",
                "give --delimiter space to split at both, or --delimiter tab",
            )
        return "\t"
    # MovieLens's titles hold every other separator.
    if all(re.match(r"\d+::", text) for text in texts):
        return "::"
    in_header = [each for each in (*",;|", "::") if each in header]
    shares = {each: agreement(each) for each in in_header or ",;|"}
    best = [each for each, share in shares.items() if share == max(shares.values())]
    if not in_header and (not shares[best[0]] or shares[best[0]] < min(0.5, agreement(" "))):
        return " "
    # `a b 0,5` and `Paris,TX Austin,TX`: the other reading leaves a space inside a field.
    is_spaced = all(" " in "".join(fields) for fields in split(texts, best[0], quoted=True))
    is_spaced &= not all(re.match(rf"\w*\d{re.escape(best[0])}\D", text) for text in texts)
    if is_spaced and not in_header and agreement(" ") == 1:
        best += [" "] * all(not re.search(r'[,;|] | [,;|]|"', text) for text in texts)
    # A locale with decimal commas separates fields with semicolons.
    if best == [",", ";"] and not re.search(r"\D,|,\D", "\n".join(texts)):
        return ";"
    if len(best) > 1:
        raise LayoutError(
            f"{source} could be separated by any of {clip_all(best)}", "choose with --delimiter"
        )
    return best[0]


def find_quotes(top: str, texts: list[str], delimiter: str) -> bool:
    """With tabs a quote is text, unless quotes wrap a column, a doubled quote or a line break."""
    if delimiter != "\t":
        return True
    rows = [text.split("\t") for text in texts if "\t" in text] or [[text] for text in texts]
    opened = [value for row in rows for value in row if value.startswith('"')]
    if all(re.fullmatch(QUOTED, v) for v in opened) and any('""' in v[1:-1] for v in opened):
        return True
    columns = zip(*rows[len(rows) // 2 :], strict=False)
    if any(all(re.fullmatch(QUOTED, value) for value in each) for each in columns):
        return True
    tabs = {line.count("\t") for line in top.split("\n") if line and line[0] not in MARKS}
    return len(tabs) > 1 and b"\r" in RowJoiner("\t").join(top.encode())[0]


def usual_width(lines: list[Line]) -> int:
    """The commonest count of fields, less trailing columns that are empty throughout."""
    counts = Counter(len(line.fields) for line in lines)
    usual = max(counts, key=lambda count: (counts[count], count > 1))
    return max(line.filled for line in lines if len(line.fields) == usual)
