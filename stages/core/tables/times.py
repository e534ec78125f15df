"""A column of times, as microseconds since 1970 in UTC. A time with no zone is in UTC."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.runtime.errors import InputError, clip
from stages.core.tables.block import MISSING, Block, matching
from stages.core.tables.faults import LayoutError
from stages.core.tables.table import SAMPLE_ROWS

SECOND = 1_000_000
DAY = 86_400 * SECOND
# Smaller numbers count years or steps, since as seconds they would lie before March 1973.
_LEAST_EPOCH_SECONDS = 1e8
# Outside these years a date stands for "unknown" or "never", as 9999-12-31 does.
_EARLIEST, _LATEST = (np.datetime64(year, "us").astype(np.int64) for year in ("1000", "2287"))
_UNITS = {"s": SECOND, "%s": SECOND, "ms": 1000, "us": 1, "ns": 0.001}
# Numbers from each bound up are in the next unit, here in microseconds. NaN is between two units.
_UNIT_BOUNDS = [1e10, 1e11, 1e13, 1e14, 1e16, 1e17, 1e19]
_UNITS_BY_SIZE = np.array([SECOND, np.nan, 1000, np.nan, 1, np.nan, 0.001, np.nan])
_NUMBER = r"^[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$"
_COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_ORDERS = ("dmy", "mdy", "ymd")
# From a date's parts to the codes of strptime, in this order. The digits that remain are the day.
_CODES = (
    (r"\d\d?(:\d\d)(:\d\d)?( ?)[ap]m", lambda m: f"%I:%M{':%S' * bool(m[2])}{m[3]}%p"),
    (r"\d\d?(:\d\d)(:\d\d)?", lambda m: f"%H:%M{':%S' * bool(m[2])}"),
    (r"(?<=\dT)(\d\d)(\d\d)?(\d\d)?", lambda m: "%H%M%S"[: len(m[0])]),
    (r"(%[HMSp] ?(?:UTC|GMT)?)(?:Z|[+-]\d\d(?::?\d\d)?)", r"\1%z"),
    (r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*", "%a"),
    (r"(?<![a-z%])(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*", "%b"),
    (r"\d{8,}", lambda m: _COMPACT.get(len(m[0]), m[0])),
    (r"\d{4}", "%Y"),
)
_HOW_TO_WRITE = "mend it, or give its --time-format, like '%d/%m/%Y %H:%M', or s or ms for a count"


def is_date(time: int) -> bool:
    return abs(time) >= _LEAST_EPOCH_SECONDS * SECOND


def format_time(time: int) -> str:
    if not is_date(time):
        return f"{time / SECOND:.15g}"
    return f"{np.datetime64(time, 'us')}".removesuffix(".000000") + "Z"


def looks_like_dates(values: list[str]) -> bool:
    """Whether a column's first values are dates that are written out, and not counts."""
    given = [value for value in values[:20] if value]
    return bool(given) and all(
        not re.match(_NUMBER, value)
        and re.search(r"\d{4}|\d\d:\d\d|\d/\d", value)
        and _format_of(value, "dmy")
        for value in given
    )


def _format_of(text: str, order: str | None) -> str | None:
    """The format that a date's shape shows. `order` is needed where that leaves it open."""
    text = re.sub(r"(:\d\d)[.,]\d+", r"\1", text.replace("%", "%%"))
    for pattern, code in _CODES:
        text = re.sub(pattern, code, text, count=1, flags=re.IGNORECASE)
    count, has_year = len(re.findall(r"\d+", text)), "%Y" in text
    if "%b" in text:
        codes = ["%d"] * count if has_year else ["%d", "%y"]
    elif text.startswith("%Y"):
        codes = ["%m", "%d"][:count]
    elif order is None or (order == "ymd" and (has_year or "." in text)):
        return None
    else:
        codes = [f"%{letter}" for letter in order[: 3 - has_year]]
    if count != len(codes) or re.search(r"[^\W\dT]", re.sub(r"%\w|UTC|GMT", "", text)):
        return None
    return re.sub(r"\d+", lambda _: codes.pop(0), text)


@dataclass(frozen=True)
class Clock:
    """How a column writes its times. `format` is the user's, and the rest is from the column.

    A column holds dates or, unless `is_dated`, steps like years. `order` is that of day, month
    and year, and `has_minutes` says that 12 digits are a date, and not milliseconds.
    """

    format: str | None = None
    is_dated: bool = True
    has_minutes: bool = False
    order: str | None = None

    @classmethod
    def of(cls, first: Block, others: Iterable[Block], format: str | None) -> "Clock":
        """`others` are read only until the column has one reading of day and month."""
        clock, top = cls(format), first.take(np.arange(min(len(first), SAMPLE_ROWS)))
        if format or pa.types.is_temporal(first["time"].type):
            return clock
        texts = top.text("time")
        minutes = _parse(texts.filter(matching(texts, r"^(19|20)\d{10}$")), _COMPACT[12])
        clock = replace(clock, has_minutes=2 * int((~np.isnat(minutes)).sum()) >= len(top))
        is_number = matching(texts, _NUMBER)
        is_step = is_number & np.isnat(clock._dates_or_counts(texts, is_number))
        clock = replace(clock, is_dated=2 * is_step.sum() <= len(top))
        if not clock.is_dated and matching(texts, r"^(?:\d{3,4}|\d\d?\.)(?:19|20)\d\d$").all():
            raise LayoutError(
                f"{first.where(0)}: the time {clip(texts[0])} could be a number, or end in a year",
                "give its --time-format, like %m%d%Y, or s for a number",
            )
        open_order = (
            text
            for text in texts.filter(~is_number).unique().to_pylist()
            if not _format_of(text, None)
        )
        return clock._with_order(first, others) if any(open_order) else clock

    def _with_order(self, first: Block, others: Iterable[Block]) -> "Clock":
        clocks, differing = [replace(self, order=order) for order in _ORDERS], None
        for block in (each for blocks in ([first], others) for each in blocks):
            readings = {each: each._parse(block) for each in clocks}
            fitting = {each: times for each, times in readings.items() if not np.isnat(times).any()}
            if not fitting:
                # The reading that fits most rows will name the line that is at fault.
                return min(clocks, key=lambda each: np.isnat(readings[each]).sum())
            if len(clocks := list(fitting)) == 1:
                return clocks[0]
            if not differing and (rows := np.ptp(list(fitting.values()), axis=0).nonzero()[0]).size:
                differing = f"{block.where(rows[0])}: the time {clip(block['time'][rows[0]])}"
        if differing:
            raise LayoutError(
                f"{differing} could have the day or the month first",
                "give its --time-format, like %d/%m/%Y or %m/%d/%Y, with %y for a short year",
            )
        return clocks[0]

    def read(self, block: Block) -> np.ndarray:
        times = self._parse(block)
        if (wrong := np.isnat(times)).any():
            row = int(wrong.argmax())
            if matching(text := block.text("time")[row : row + 1], MISSING)[0]:
                raise block.missing(row, "time")
            cause = "is no likely date" if self.is_dated else "is no number, as the others are"
            if self.format:
                cause = f"does not fit --time-format {clip(self.format)}"
            raise LayoutError(
                f"{block.where(row)}: the time {clip(text[0])} {cause}", _HOW_TO_WRITE
            )
        return times.astype(np.int64)

    def _parse(self, block: Block) -> np.ndarray:
        """NaT stands for a value that cannot be read."""
        column = block["time"]
        if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
            stamp = pa.timestamp("us", getattr(column.type, "tz", None))
            return _likely(column.cast(stamp, safe=False).to_numpy(False))
        texts = block.text("time")
        if self.format and self.format not in _UNITS:
            return _parse(texts, self.format)
        is_number = pc.ascii_is_decimal(texts).to_numpy(False)
        is_number = is_number if is_number.all() else matching(texts, _NUMBER)
        if self.is_dated and not self.format:
            return self._dates_or_counts(texts, is_number)
        return _from_counts(_values(texts, is_number), _UNITS.get(self.format or ""))

    def _dates_or_counts(self, texts: pa.Array, is_number: np.ndarray) -> np.ndarray:
        values = _values(texts, is_number)
        times = _from_counts(np.where(abs(values) < _LEAST_EPOCH_SECONDS, np.nan, values), None)
        for length, format in _COMPACT.items():
            rows = np.flatnonzero((values >= 10 ** (length - 1)) & (values < 10**length))
            if len(rows) and (length != 12 or self.has_minutes):
                dates = _parse(pc.cast(values[rows].astype(np.int64), pa.string()), format)
                # A count of eight digits could pass for a day of an earlier century.
                times[rows] = np.where(dates > np.datetime64("1900"), dates, np.datetime64("NaT"))
        if not is_number.all():
            times[~is_number] = _from_dates(texts.filter(~is_number), self.order)
        return times


def parse_time(text: str, format: str | None, flag: str) -> int:
    """One time, written in the column's `format` or in any way that has one reading."""
    block = Block(flag, "value", np.ones(1, int), {"time": pa.array([text.strip()])})
    for each in (format, None):
        with suppress(InputError):
            return int(Clock.of(block, [], each).read(block)[0])
    raise InputError(
        f"{flag} {clip(text)} is not a time with one reading: write it like 2024-03-31"
    )


def _values(texts: pa.Array, is_number: np.ndarray) -> np.ndarray:
    return pc.if_else(is_number, texts, None).cast(pa.float64()).to_numpy(False)


def _from_counts(values: np.ndarray, unit: float | None) -> np.ndarray:
    """With no `unit`, each count's size tells seconds from their thousandths and so on."""
    units = unit or _UNITS_BY_SIZE[np.searchsorted(_UNIT_BOUNDS, np.abs(values), "right")]
    counts = np.rint(values * units)
    return _likely(
        np.where(np.abs(counts) < 2**62, counts, -(2**63)).astype(np.int64).view("M8[us]")
    )


def _from_dates(texts: pa.Array, order: str | None) -> np.ndarray:
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            # Refusing a long column takes Arrow far longer than reading it.
            texts[:1].cast(pa.timestamp("us", zone))
            return _likely(texts.cast(pa.timestamp("us", zone)).to_numpy(False))
    times, rows = np.full(len(texts), "NaT", "M8[us]"), np.arange(len(texts))
    # Each pass reads the rows of one shape. The first row that fits none is reported.
    while len(rows) and (format := _format_of(texts[rows[0]].as_py(), order)):
        times[rows] = _parse(texts.take(rows), format)
        if np.isnat(times[rows[0]]):
            break
        rows = rows[np.isnat(times[rows])]
    return times


def _parse(texts: pa.Array, format: str) -> np.ndarray:
    """Arrow's strptime takes no fraction of a second, so that is read apart."""
    fraction, microseconds = r"(?P<second>:\d\d)(?P<fraction>[.,]\d+)", 0
    if "%S" in format and (found := pc.extract_regex(texts, fraction)).null_count < len(texts):
        parts = pc.replace_substring(found.flatten()[1].fill_null("0"), ",", ".")
        microseconds = (parts.cast(pa.float64()).to_numpy() * SECOND + 1e-6).astype(np.int64)
        texts = pc.replace_substring_regex(texts, fraction, r"\1")
    try:
        times = pc.strptime(texts, re.sub("[.,]%f", "", format), "us", error_is_null=True)
    except UnicodeError as error:
        raise InputError(f"--time-format {clip(format)} is not text: write it like %Y") from error
    return _likely(times.to_numpy(False)) + np.asarray(microseconds, "m8[us]")


def _likely(times: np.ndarray) -> np.ndarray:
    counts = times.view(np.int64)
    return np.where((counts > _EARLIEST) & (counts < _LATEST), times, np.datetime64("NaT", "us"))
