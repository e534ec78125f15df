"""A table's rows by role, with each value as its writer meant it.

A column's first values tell what it holds. Among integers `17.0` is 17 and `NULL` is missing, and
in a column of lists `War|Drama` is two names. `--exact-names` turns all of that off.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.job import Progress
from stages.core.runtime.share import WHOLE, Share
from stages.core.tables.block import MISSING, Block, is_list, matching
from stages.core.tables.edges.weights import weigh_events
from stages.core.tables.faults import LayoutError
from stages.core.tables.options import TextFormat
from stages.core.tables.table import Table

_IDS = ("head", "tail", "node")
_NAMES = (*_IDS, "relation", "event", "type", "head_type", "tail_type")
# A row is whole without these, and without a column that is only copied.
_OPTIONAL = ("name", "label", "split")
COPIED = "other:"
_INTEGER = r"^-?\d+(?:\.0+)?$"
_ROUNDED = r"^-?(?:\d(?:[.,]\d+)?[eE]\+\d+|\d{17,}\.0+)$"
_SURELY_MISSING = r"^(?:NULL|\\N|nan|NaN|<NA>|#N/A)$"
_BRACKETED = r"^(?:\[.*\]|\{.*\}|\(.*,.*\))$"
_TO_KEEP = "or give --exact-names to take it as it is"


@dataclass(eq=False)
class Rows:
    table: Table
    roles: dict[str, int]
    flags: TextFormat
    # The weights that a column with the role `event` stands for.
    events: Mapping[str, float] = field(default_factory=dict, kw_only=True)

    def title(self, role: str) -> str:
        return self.table.titles[self.roles[role]] if role in self.roles else ""

    def sample(self, role: str) -> list[str]:
        return self.table.sample[self.roles[role]]

    def blocks(self, share: Share = WHOLE) -> Iterator[Block]:
        """An end that lists several nodes gives a row for each. Several labels stay a list."""
        for block in self.table.blocks(self.roles, share):
            for role, mark in self._list_marks.items():
                block = block.with_columns({role: _as_lists(block.text(role), mark)})
            for role in ("head", "tail"):
                if role in block and is_list(block[role].type):
                    block = block.each(role)[0]
                    block = block.filter(pc.not_equal(block.text(role), "").to_numpy(False))
            block = block.with_columns(
                {role: self._ids(block, role) for role in _NAMES if role in block}
            )
            if "label" in block:
                block = block.with_columns({"label": self._labels(block["label"])})
            if self.flags.drop_incomplete:
                count, block = len(block), whole_rows(block)
                self.table.counts["incomplete_rows"] += count - len(block)
            if "event" in block:
                count, block = len(block), weigh_events(block, self.events)
                self.table.counts["zero_weight_events"] += count - len(block)
            if len(block):
                yield block

    @cached_property
    def _numbered(self) -> set[str]:
        """The roles whose values are integers or, like a UUID, a machine's ids."""
        roles = set()
        for role in () if self.flags.exact_names else {*_IDS, "label"} & self.roles.keys():
            values = pa.array(self.sample(role), pa.string())
            given = values.filter(~matching(values, MISSING))
            digits = set(given.filter(matching(given, r"^\d+$")).to_pylist())
            # Beside `7`, `007` shows that these are names, whatever they look like.
            if len({each.lstrip("0") for each in digits}) < len(digits):
                return set()
            # Alone, `NA` and `None` may well be names.
            is_gap = not len(given) and (
                len(values) >= 200 or matching(values, _SURELY_MISSING).any()
            )
            numbers = f"{_INTEGER}|{_ROUNDED}" + "|^(?i:true|false)$" * (role == "label")
            if is_gap or (len(given) and matching(given, numbers).all()):
                roles.add(role)
            elif len(given) and matching(given, r"(?:\d.*){3}").all():
                roles.add(f"{role} codes")
        return roles

    def _ids(self, block: Block, role: str) -> pa.Array:
        column, kind = block[role], block[role].type
        if role not in _IDS and kind not in (pa.string(), pa.large_string()):
            return column
        if pa.types.is_floating(kind) or pa.types.is_decimal(kind) or pa.types.is_temporal(kind):
            return _whole_numbers(block, role)
        is_numbered = role in self._numbered
        if pa.types.is_integer(kind) or self.flags.exact_names:
            return column
        names = block.text(role)
        if not is_numbered and f"{role} codes" not in self._numbered:
            is_null = pc.equal(names, "\\N")
            is_null = pc.or_(is_null, pc.equal(names, "NULL")) if role not in _IDS else is_null
            return pc.if_else(is_null, None, names) if is_null.true_count else names
        if is_numbered and pc.all(pc.ascii_is_decimal(names)).as_py():
            return names
        # No word for a missing value ends in a digit or is longer, so few names are searched.
        suspects = _are_short_words(names)
        if suspects.any():
            suspects[suspects] = matching(names.filter(suspects), MISSING)
            names = pc.if_else(suspects, None, names)
        if not is_numbered:
            return names
        # numpy's savetxt writes every digit that a float has.
        if matching(names, r"^\d\.\d{18}e\+(?:0\d|1[0-4])$").sum() == len(names) - names.null_count:
            return _whole_numbers(block.with_columns({role: names.cast(pa.float64())}), role)
        if (is_rounded := matching(names, _ROUNDED)).any():
            row = int(is_rounded.argmax())
            raise LayoutError(
                f"{block.where(row)}: the {role} {clip(names[row])} is an id that has lost digits",
                f"export the ids as text or integers, {_TO_KEEP}",
            )
        return pc.replace_substring_regex(names, r"^(-?\d+)\.0+$", r"\1")

    def _labels(self, column: pa.Array) -> pa.Array:
        if pa.types.is_floating(column.type):
            return pc.if_else(pc.is_nan(column), None, column)
        if self.flags.exact_names or column.type not in (pa.string(), pa.large_string()):
            return column
        # Among words, `NA` and `None` may well be classes.
        missing = MISSING if "label" in self._numbered else _SURELY_MISSING
        return pc.if_else(matching(column, missing), None, column)

    @cached_property
    def _list_marks(self) -> dict[str, str]:
        """For each role whose fields list several names, what separates those."""
        roles = [role for role in ("tail", "head", "label") if role in self.roles]
        if mark := self.flags.list_mark:
            listing = [role for role in roles if any(mark in each for each in self.sample(role))]
            return dict.fromkeys(listing[:1] or [r for r in roles[:1] if any(self.sample(r))], mark)
        if self.flags.exact_names or self.table.roles:
            return {}
        names = {value for role in roles for value in self.sample(role)}
        marks: dict[str, str | None] = {role: self._list_mark(role, names) for role in roles}
        # A vector may be written as a list too.
        for role in self.roles.keys() - {*_NAMES, *_OPTIONAL}:
            first = "".join(self.sample(role)[:1])
            if re.match(_BRACKETED, first) and not role.startswith(COPIED):
                marks[role] = "," if "," in first else " "
        return {role: mark for role, mark in marks.items() if mark}

    def _list_mark(self, role: str, names: set[str]) -> str | None:
        values = sorted(set(filter(None, self.sample(role))))
        is_plural = bool(re.search(r"(?i)[^su]s$|list$", self.title(role)))
        if values and all(re.match(_BRACKETED, value) for value in values):
            if any(re.search(r"[\[{(].*[\[{].*:", value) for value in values):
                raise LayoutError(
                    f"{self.table.source}: the {role} {clip(values[-1])} holds records, not names",
                    f"write a list of names, {_TO_KEEP}",
                )
            # A tuple is one name, as the nodes of a grid have.
            if not is_plural and all(value.startswith("(") for value in values):
                return None
            if any("," in value for value in values) and not any("' '" in each for each in values):
                return ","
            # numpy writes an array with spaces.
            return " " if is_plural or any(re.search(r"' '|\d \d", v) for v in values) else None
        for mark in "|;, ":
            lists = [[name.strip() for name in value.split(mark)] for value in values]
            listed = [name for each in lists if len(each) > 1 for name in each]
            counts = Counter(listed)
            alone = sum(name in names for name in listed)
            again = sum(name in names or counts[name] > 1 for name in listed)
            # `auth0|17` and `Paris, TX` have parts that recur too, but never alone.
            recurs = bool(listed) and 2 * again >= len(listed)
            is_uneven = len(set(map(len, lists))) > 1
            if (
                mark == "|"
                and "relation" not in self.roles
                and ((is_plural and listed) or (recurs and alone))
            ):
                return mark
            if mark != " " and is_plural and recurs and alone:
                return mark
            is_likely = alone > len(listed) * (0.9 if mark == " " else 0.5)
            is_likely |= mark != " " and recurs and (is_plural or (mark == "|" and is_uneven))
            if is_likely and "relation" not in self.roles:
                example = next(value for value in values if mark in value)
                raise LayoutError(
                    f"{self.table.source}: the {role} {clip(example)} could be one name or a list",
                    f"give --list-separator {'space' if mark == ' ' else repr(mark)} to split "
                    f"it, {_TO_KEEP}",
                )
        # The first list may lie further down.
        return (
            "|"
            if is_plural and values and role == "tail" and "relation" not in self.roles
            else None
        )


def note_incomplete(table: Table, progress: Progress) -> None:
    if count := table.counts["incomplete_rows"]:
        progress.note(f"{table.source}: {count} incomplete row(s) are left out")


def whole_rows(block: Block) -> Block:
    """The rows that lack no value which is needed."""
    is_whole = np.ones(len(block), bool)
    for role in block.columns:
        if role not in _OPTIONAL and not role.startswith(COPIED):
            is_whole &= ~are_missing(block, role)
    return block.filter(is_whole)


def are_missing(block: Block, role: str) -> np.ndarray:
    column = block[role]
    missing = column.is_null(nan_is_null=True).to_numpy(False)
    if column.type in (pa.string(), pa.large_string()):
        suspects = _are_short_words(column)
        missing[suspects] |= matching(column.filter(suspects), "^$" if role in _NAMES else MISSING)
    return missing


def _are_short_words(names: pa.Array) -> np.ndarray:
    """A look at the bytes is many times quicker than a search."""
    names = names.cast(pa.string())
    offsets = np.frombuffer(names.buffers()[1], np.int32, len(names) + 1, 4 * names.offset)
    lengths = np.diff(offsets)
    last = np.frombuffer(names.buffers()[2] or b" ", np.uint8).take(offsets[1:] - 1, mode="clip")
    return (lengths == 0) | ((lengths <= 11) & ((last < ord("0")) | (last > ord("9"))))


def _as_lists(texts: pa.Array, mark: str) -> pa.Array:
    """A list may be written as Python, JSON or PostgreSQL do. An empty field gives a null."""
    inside = pc.utf8_trim(pc.utf8_slice_codeunits(texts, 1, -1), " ,\r")
    bare = pc.if_else(matching(texts, _BRACKETED), inside, texts)
    # Between quotes, a name may hold the separator.
    is_quoted = matching(bare, r"""^['"].*['"]$""")
    gap = r"\s+" if mark == " " else re.escape(mark)
    between = pc.replace_substring_regex(bare, rf"""(['"])\s*{gap}\s*(['"])""", "\\1\0\\2")
    bare = pc.if_else(is_quoted, between, pc.replace_substring_regex(bare, gap, "\0"))
    lists = pc.split_pattern(bare, "\0")
    names = pc.utf8_trim_whitespace(lists.flatten())
    names = pc.replace_substring_regex(names, r"""^(?:'(.*)'|"(.*)")$""", r"\1\2")
    is_missing = pa.array(matching(texts, f"^$|{_SURELY_MISSING}"))
    return pa.ListArray.from_arrays(lists.offsets, names, mask=is_missing)


def _whole_numbers(block: Block, role: str) -> pa.Array:
    """pandas makes floats of integers that once had a gap, and databases export decimals."""
    column = block[role]
    try:
        if pa.types.is_decimal(column.type):
            return column.cast(pa.decimal256(76, 0)).cast(pa.string())
        if pa.types.is_floating(column.type):
            exact = 2 ** (np.finfo(column.type.to_pandas_dtype()).nmant + 1)
            column = column.cast(pa.float64())
            column = pc.if_else(pc.is_nan(column), None, column)
            if (pc.max(pc.abs(column)).as_py() or 0) < exact:
                return column.cast(pa.int64())
    except pa.ArrowInvalid:
        pass
    raise InputError(
        f"{block.source}: the {role} column holds {block[role].type} values that are not names, or "
        "have lost digits: export it as integers or text, or choose another column"
    )
