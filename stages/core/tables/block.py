"""Rows of a user's table, which remember where they came from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.share import WHOLE, Share
from stages.core.storage.hashing import string_buffers

MAX_NAME_BYTES = 65_536


@dataclass(frozen=True)
class Block:
    source: str
    unit: str
    numbers_in_file: np.ndarray
    columns: list[pa.Array]

    def __len__(self) -> int:
        return len(self.numbers_in_file)

    def filter(self, keep: np.ndarray) -> "Block":
        columns = [column.filter(keep) for column in self.columns]
        return Block(self.source, self.unit, self.numbers_in_file[keep], columns)

    def where(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.numbers_in_file[row]}"

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.where(row)}: {cause}")

    def text(self, index: int, role: str) -> pa.Array:
        """A column as strings, with an empty one for a missing value."""
        try:
            return self.columns[index].cast(pa.string()).fill_null("")
        except pa.ArrowException as error:
            kind = self.columns[index].type
            raise InputError(f"{self.source}: the {role} column ({kind}) is not text") from error

    def names(self, index: int, role: str) -> pa.Array:
        """A column of names: none empty, none too long, none with a tab or line break."""
        kind = self.columns[index].type
        if pa.types.is_floating(kind) or pa.types.is_temporal(kind):
            other = "name the nodes' column `node`" if role == "node" else "choose with --columns"
            raise InputError(
                f"{self.source}: the {role} column holds {kind} values, not names: cast it to "
                f"integers or text or, if it is the wrong column, {other}"
            )
        names = self._digits(index, role) if pa.types.is_decimal(kind) else self.text(index, role)
        offsets, data = string_buffers(names)
        lengths = np.diff(offsets)
        if len(names) and lengths.min() == 0:
            raise self.error(int(lengths.argmin()), f"the {role} is empty: fill or drop the row")
        if len(names) and lengths.max() > MAX_NAME_BYTES:
            raise self.error(
                int(lengths.argmax()),
                f"the {role} has {lengths.max()} bytes, over the limit of {MAX_NAME_BYTES}: "
                "shorten it",
            )
        if len(data) and data.min() < ord(" "):
            row = pc.index(pc.match_substring_regex(names, r"[\t\r\n\x00]"), True).as_py()
            if row >= 0:
                raise self.error(
                    row, f"the {role} {clip(names[row])} holds a tab, line break or NUL: remove it"
                )
        return names

    def _digits(self, index: int, role: str) -> pa.Array:
        """Databases export whole numbers as decimals, often with places after the point."""
        try:
            return self.columns[index].cast(pa.decimal256(76, 0)).cast(pa.string()).fill_null("")
        except pa.ArrowException as error:
            raise InputError(
                f"{self.source}: the {role} column holds fractions, not names: cast it to text"
            ) from error

    def numbers(self, index: int, role: str, dtype: type = np.float32) -> np.ndarray:
        """A column of finite floats: one value a row, or a matrix for a column of lists."""
        column = self.columns[index]
        width = None
        if pa.types.is_nested(column.type) and hasattr(column, "value_lengths"):
            lengths = column.value_lengths().fill_null(0).to_numpy()
            width = int(lengths[0])
            if width == 0 or (lengths != width).any():
                row = int(np.argmax(lengths != width))
                raise self.error(row, f"{lengths[row]} {role} values: give each row as many")
            column = column.flatten()
        try:
            with np.errstate(over="ignore"):
                values = column.cast(pa.from_numpy_dtype(dtype), safe=False).to_numpy(False)
        except pa.ArrowException:
            values = np.array([_number_or_nan(value) for value in column], dtype)
        if not (finite := np.isfinite(values)).all():
            at = int(finite.argmin())
            raise self.error(
                at // (width or 1),
                f"the {role} {clip(column[at])} is not a finite number: write it like 1234.5",
            )
        return values.reshape(-1, width) if width else values


def _number_or_nan(value: pa.Scalar) -> float:
    try:
        return value.cast(pa.float64()).as_py()
    except pa.ArrowException:
        return np.nan


class Table(Protocol):
    """An open table, to be read once."""

    source: str
    width: int
    header: list[str] | None
    sample: list[list[str]]
    skipped_lines: int

    def blocks(self, columns: Sequence[int], share: Share = WHOLE) -> Iterator[Block]: ...
