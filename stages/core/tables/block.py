"""Rows of a user's table, which remember where they came from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.runtime.arrays import equal_rows
from stages.core.runtime.errors import InputError, clip
from stages.core.storage.hashing import string_buffers
from stages.core.tables.faults import LayoutError

MAX_NAME_BYTES = 65_536
# How tools write a missing value. An Excel error counts as one.
MISSING = r"(?i)^(?:[(\[<#]?(?:null|\\N|nan|n/?a|none|nat|undefined|not set)[)\]>]?|[-?.]?)$"
# Numbers that can only be read with this decimal mark.
SURE_OF_MARK = {
    ",": r"^[+-]?(?:\d+,(?:\d\d?|\d{4,})|(?:0|\d{4,}),\d+|\d+(?:"
    + "[. \xa0\u202f']"
    + r"\d{3})+,\d+)(?:[eE][+-]?\d+)?$",
    ".": r"^[+-]?\d{1,3},\d{3}(?:,\d{3}|\.\d)",
}


def matching(texts: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(texts, pattern).fill_null(False).to_numpy(False)


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_nested(kind) and hasattr(kind, "value_type")


@dataclass(frozen=True)
class Block:
    """`columns` are known by their roles. `decimal_mark` is the table's, if its top tells."""

    source: str
    unit: str
    numbers_in_file: np.ndarray
    columns: dict[str, pa.Array]
    decimal_mark: str | None = None

    def __len__(self) -> int:
        return len(self.numbers_in_file)

    def __contains__(self, role: str) -> bool:
        return role in self.columns

    def __getitem__(self, role: str) -> pa.Array:
        return self.columns[role]

    def with_columns(self, columns: dict[str, pa.Array]) -> "Block":
        return replace(self, columns=self.columns | columns)

    def take(self, rows: np.ndarray) -> "Block":
        columns = {role: column.take(rows) for role, column in self.columns.items()}
        return replace(self, numbers_in_file=self.numbers_in_file[rows], columns=columns)

    def filter(self, keep: np.ndarray) -> "Block":
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def groups(self, roles: Sequence[str]) -> Iterator[tuple[list[str], "Block"]]:
        """The rows of each distinct set of names in some columns, with those names."""
        names, keys = [self.names(role).dictionary_encode() for role in roles], np.int64(0)
        for column in names:
            keys = keys * len(column.dictionary) + column.indices.to_numpy().astype(np.int64)
        for rows in equal_rows(np.asarray(keys)):
            yield [column[rows[0]].as_py() for column in names], self.take(rows)

    def where(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.numbers_in_file[row]}"

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.where(row)}: {cause}")

    def missing(self, row: int, role: str) -> InputError:
        return LayoutError(
            f"{self.where(row)}: the {role} is missing",
            "fill it in, or give --drop-incomplete to leave out such rows",
        )

    def text(self, role: str) -> pa.Array:
        """A column as strings, with an empty one for a missing value."""
        try:
            return self[role].cast(pa.string()).fill_null("")
        except pa.ArrowException as error:
            cause = f"the {role} column ({self[role].type}) is not text: choose another"
            raise InputError(f"{self.source}: {cause}") from error

    def names(self, role: str) -> pa.Array:
        """A column of names: none missing, none too long, none with a tab or line break."""
        names = self.text(role)
        offsets, data = string_buffers(names)
        lengths = np.diff(offsets)
        if len(names) and lengths.min() == 0:
            raise self.missing(int(lengths.argmin()), role)
        if len(names) and lengths.max() > MAX_NAME_BYTES:
            raise self.error(
                int(lengths.argmax()),
                f"the {role} has {lengths.max()} bytes, over the limit of {MAX_NAME_BYTES}: "
                "shorten it",
            )
        if (
            len(data)
            and data.min() < ord(" ")
            and (broken := matching(names, r"[\t\r\n\x00]")).any()
        ):
            row = int(broken.argmax())
            raise self.error(
                row, f"the {role} {clip(names[row])} holds a tab, line break or NUL: remove it"
            )
        return names

    def numbers(self, role: str, dtype: type = np.float32, remedy: str = "") -> np.ndarray:
        """A column of finite floats: one value a row, or a matrix for a column of lists."""
        column, width = self[role], None
        if is_list(column.type):
            lengths = column.value_lengths().fill_null(0).to_numpy()
            if not lengths.all():
                raise self.missing(int(lengths.argmin()), role)
            if (odd := lengths != (width := int(lengths[0]))).any():
                row = int(odd.argmax())
                raise self.error(row, f"{lengths[row]} values as the {role}: give each as many")
            column = column.flatten()
        values = as_floats(column, dtype, self.decimal_mark)
        if not (finite := np.isfinite(values)).all():
            at = int(finite.argmin())
            row, value = at // (width or 1), column[at]
            if not value.is_valid or matching(pa.array([str(value)]), MISSING)[0]:
                raise self.missing(row, role)
            cause = f"the {role} {clip(value)} is not a finite number with one reading"
            raise self.error(row, f"{cause}: write it like 1234.5{remedy}")
        return values.reshape(-1, width) if width else values

    def each(self, role: str) -> tuple["Block", np.ndarray]:
        """A row for each value of a column of lists, and the row that each came from.

        An empty list gives one row with a missing value.
        """
        if not is_list(self[role].type):
            return self, np.arange(len(self))
        lengths = self[role].value_lengths().fill_null(0).to_numpy()
        owners = np.repeat(np.arange(len(self)), np.maximum(lengths, 1))
        given = lengths[owners] > 0
        values = self[role].flatten().take(pa.array(given.cumsum() - 1, mask=~given))
        others = {key: column for key, column in self.columns.items() if key != role}
        return replace(self, columns=others).take(owners).with_columns({role: values}), owners


def as_floats(column: pa.Array, dtype: type, mark: str | None) -> np.ndarray:
    """NaN stands for a value that is no number."""
    kind, is_text = pa.from_numpy_dtype(dtype), column.type in (pa.string(), pa.large_string())
    if not is_text or mark != ",":
        try:
            # Refusing a long column takes Arrow far longer than reading it.
            column[:100].cast(kind, safe=False)
            return column.cast(kind, safe=False).to_numpy(False)
        except pa.ArrowException:
            if not is_text:
                return np.full(len(column), np.nan)
    encoded = column.fill_null("").dictionary_encode()
    return _respelt(encoded.dictionary, mark).cast(kind).to_numpy(False)[encoded.indices]


def _respelt(texts: pa.Array, mark: str | None) -> pa.Array:
    """Numbers as Arrow reads them. `1,234` is null unless other numbers show the decimal mark."""
    texts = pc.utf8_lower(pc.utf8_trim_whitespace(texts))
    mark = mark or next(
        (m for m, sure in SURE_OF_MARK.items() if matching(texts, sure).any()), None
    )
    between = {",": "[. \xa0\u202f']", ".": "[, \xa0\u202f']", None: "[ \xa0\u202f']"}[mark]
    is_grouped = matching(texts, rf"^[+-]?[1-9]\d{{0,2}}(?:{between}\d{{3}})+(?:[.,]\d+)?$")
    texts = pc.if_else(is_grouped, pc.replace_substring_regex(texts, between, ""), texts)
    for word, number in {",": "." if mark == "," else ",", "true": "1", "false": "0"}.items():
        texts = pc.replace_substring_regex(texts, word if word == "," else f"^{word}$", number)
    return pc.if_else(matching(texts, r"^[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?$"), texts, None)
