"""A column of times, as microseconds since 1970 in UTC."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.runtime.errors import InputError, clip
from stages.core.tables.block import Block

_SECOND = 1_000_000
DAY = 86_400 * _SECOND
# Smaller numbers count years or steps, since as seconds they would lie before March 1973.
_LEAST_EPOCH_SECONDS = 1e8
# Numbers from each bound up are in the next unit, here in microseconds. NaN is between two units.
_UNIT_BOUNDS = [1e10, 1e11, 1e13, 1e14, 1e16, 1e17, 1e19]
_UNITS = np.array([_SECOND, np.nan, 1000, np.nan, 1, np.nan, 0.001, np.nan])
_NUMBER = r"^[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$"
# From other spellings that cannot be mistaken to the ISO 8601 that Arrow reads.
_RESPELLINGS = (
    (r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)", r"\1-0\2-0\3"),
    (r"^(\d{4})-0?(\d\d)-0?(\d\d)", r"\1-\2-\3"),
    (r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)", r"\1-\2-\3T\4:\5:\6"),
    (r"^(\d{4}-\d\d)$", r"\1-01"),
    (r"^(.{10})$", r"\1T00"),
    (r"^(.{10})[ t](\d\d)", r"\1T\2"),
    (r"^(.{10}) (\d:)", r"\1T0\2"),
    (r"(:\d\d)[.,](\d{1,6})\d*", r"\1.\2"),
    (r" ?([+-]\d\d(?::?\d\d)?)(?: UTC)?$", r"\1"),
    (r"(T[\d:.]+) ?(?:UTC|GMT|z)?$", r"\1Z"),
)
_HOW_TO_WRITE = "write it like 2024-03-04 or 2024-03-04T09:30:00Z, or as seconds since 1970"


def read_times(block: Block, index: int) -> np.ndarray:
    """A time with no zone is in UTC."""
    column = block.columns[index]
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        _refuse_missing(block, column.is_null())
        stamp = pa.timestamp("us", getattr(column.type, "tz", None))
        return column.cast(stamp, safe=False).cast(pa.int64()).to_numpy()
    texts = block.text(index, "time")
    _refuse_missing(block, pc.equal(texts, ""))
    is_number = pc.ascii_is_decimal(texts).to_numpy(False)
    if not is_number.all():
        is_number = pc.match_substring_regex(texts, _NUMBER).to_numpy(False)
    block = Block(block.source, block.unit, block.numbers_in_file, [texts])
    if is_number.all():
        return _from_numbers(block)
    times = np.empty(len(block), np.int64)
    times[~is_number] = _from_dates(block.filter(~is_number))
    if is_number.any():
        times[is_number] = _from_numbers(block.filter(is_number))
    return times


def is_date(time: int) -> bool:
    return abs(time) >= _LEAST_EPOCH_SECONDS * _SECOND


def format_time(time: int) -> str:
    if not is_date(time):
        return f"{time / _SECOND:.15g}"
    return f"{np.datetime64(time, 'us')}".removesuffix(".000000") + "Z"


def _refuse_missing(block: Block, missing: pa.Array) -> None:
    if (row := pc.index(missing, True).as_py()) >= 0:
        raise block.error(row, "the time is empty: fill or drop the row")


def _from_numbers(block: Block) -> np.ndarray:
    """Seconds, milliseconds, microseconds or nanoseconds, each told by its size."""
    (texts,) = block.columns
    values = texts.cast(pa.float64()).to_numpy()
    if values.min() > 1900_00_00 and values.max() < 2100_00_00:
        days = pc.strptime(texts, "%Y%m%d", "us", error_is_null=True)
        if not days.null_count:
            return days.cast(pa.int64()).to_numpy()
    units = _UNITS[np.searchsorted(_UNIT_BOUNDS, np.abs(values), "right")]
    if (unclear := np.isnan(units)).any():
        row = int(unclear.argmax())
        raise block.error(
            row,
            f"the time {clip(texts[row])} is no likely count of seconds or milliseconds: "
            f"{_HOW_TO_WRITE}",
        )
    return np.rint(values * units).astype(np.int64)


def _from_dates(block: Block) -> np.ndarray:
    (texts,) = block.columns
    for zone in (None, "UTC"):
        if (times := _parsed(texts, zone)) is not None:
            return times
    for pattern, replacement in _RESPELLINGS:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    if (times := _parsed(texts, "UTC")) is not None:
        return times
    raise _unreadable(block, texts)


def _parsed(texts: pa.Array, zone: str | None) -> np.ndarray | None:
    """Arrow takes either times that all have a zone, or times that all have none."""
    try:
        # Refusing a long column takes Arrow far longer than reading it.
        texts[:1].cast(pa.timestamp("us", zone))
        return texts.cast(pa.timestamp("us", zone)).cast(pa.int64()).to_numpy()
    except pa.ArrowInvalid:
        return None


def _unreadable(block: Block, respelt: pa.Array) -> InputError:
    row, stop = 0, len(block)
    while stop - row > 1:
        middle = (row + stop) // 2
        row, stop = (row, middle) if _parsed(respelt[row:middle], "UTC") is None else (middle, stop)
    text = block.columns[0][row : row + 1]
    cause = "is not a date in ISO 8601"
    if pc.match_substring_regex(text, r"^\d\d?[-/.]\d\d?[-/.]\d").true_count:
        cause = "could have the day or the month first"
    return block.error(row, f"the time {clip(text[0])} {cause}: {_HOW_TO_WRITE}")
