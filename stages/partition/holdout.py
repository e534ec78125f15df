"""Which edges `--holdout` takes: by a hash of their two ends, or the latest."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Progress
from stages.core.storage.hashing import mix
from stages.core.tables.times import format_time

MAX_HELD_OUT = 50_000
# With only `--test-from`, validation has as many edges as test, up to this share of the others.
_MOST_VALID_SHARE = 0.1
_PAIR_HASHES = 2**32
# Enough to hold both splits and one time more, even if no two edges share a time.
_KEPT_TIMES = 2 * MAX_HELD_OUT + 1


def side_keys(hashes: np.ndarray, side: int) -> np.ndarray:
    """Hashes of names, with their side in the top bit."""
    return hashes >> np.uint64(1) | np.uint64(side << 63)


def pair_hashes(heads: np.ndarray, tails: np.ndarray, two_types: bool) -> np.ndarray:
    """A hash of each edge's two name hashes. Within one type, a pair and its reverse agree.

    The types' names play no part, so `--edges` holds out what `--bipartite` does.
    """
    if two_types:
        heads, tails = side_keys(heads, 0), side_keys(tails, 1)
    return (mix(heads + tails) >> np.uint64(32)).astype(np.uint32)


@dataclass(frozen=True)
class HashSplit:
    """The lowest `share` of the pair hashes go to validation, and as many from the top to test."""

    share: float

    @classmethod
    def of(cls, fraction: float, edges: int) -> "HashSplit":
        """The cap only lowers the share as a graph grows, so no trained edge is held out later."""
        return cls(min(fraction, MAX_HELD_OUT / edges))

    def held_out(self, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The masks of validation and test."""
        cut = int(self.share * _PAIR_HASHES)
        return hashes < cut, hashes > _PAIR_HASHES - 1 - cut


@dataclass(frozen=True)
class TimeSplit:
    valid_from: int
    test_from: int

    def held_out(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        test = times >= self.test_from
        return (times >= self.valid_from) & ~test, test

    @property
    def summary(self) -> dict[str, str]:
        return {"valid": format_time(self.valid_from), "test": format_time(self.test_from)}


class Times(NamedTuple):
    """The latest distinct times of some edges, ascending, with how many edges have each.

    Those from `--test-from` on are among `edges`, and are otherwise only counted, as `tested`.
    """

    latest: np.ndarray
    counts: np.ndarray
    edges: int
    tested: int

    @classmethod
    def of(cls, times: np.ndarray, test_from: int | None) -> "Times":
        earlier = times if test_from is None else times[times < test_from]
        latest, counts = np.unique(earlier, return_counts=True)
        tested = len(times) - len(earlier)
        return cls(latest[-_KEPT_TIMES:], counts[-_KEPT_TIMES:], len(times), tested)

    def merged(self, other: "Times") -> "Times":
        latest, places = np.unique(np.append(self.latest, other.latest), return_inverse=True)
        counts = np.bincount(places, np.append(self.counts, other.counts)).astype(np.int64)
        totals = self.edges + other.edges, self.tested + other.tested
        return Times(latest[-_KEPT_TIMES:], counts[-_KEPT_TIMES:], *totals)

    def split_at(
        self, test_from: int, fraction: float, source: str, progress: Progress
    ) -> TimeSplit:
        """Validation takes the latest of the earlier edges, but never most of them."""
        date, earlier = format_time(test_from), self.edges - self.tested
        if not earlier:
            raise InputError(
                f"{source}: no edge lies before {date}: give a later --test-from, as a whole date "
                "if the edges have dates"
            )
        if not self.tested:
            raise InputError(
                f"{source}: the last edge is of {format_time(int(self.latest[-1]))}, before "
                f"{date}: give an earlier --test-from"
            )
        wanted = fraction * self.edges or min(self.tested, _MOST_VALID_SHARE * earlier)
        totals = self.counts[::-1].cumsum()
        if not len(totals := totals[2 * totals <= earlier]):
            progress.warn(
                f"{source}: most edges before {date} share their time, so none is held out for "
                "validation: give finer times, or a later --test-from"
            )
            return TimeSplit(test_from, test_from)
        valid = int(np.abs(totals - min(wanted, MAX_HELD_OUT)).argmin())
        return TimeSplit(int(self.latest[-1 - valid]), test_from)

    def split(self, fraction: float, source: str, progress: Progress) -> TimeSplit:
        """Edges of one time stay together, so each split is as near to its share as that allows."""
        if len(self.latest) < 3:
            times = " or ".join(format_time(int(time)) for time in self.latest)
            raise InputError(
                f"{source}: every edge has the time {times}, which cannot make three splits: "
                "choose another column as the time, or drop --split-by time"
            )
        wanted = min(fraction * self.edges, MAX_HELD_OUT)
        newest_first, totals = self.latest[::-1], self.counts[::-1].cumsum()
        test = int(np.abs(totals[:-2] - wanted).argmin())
        valid = test + 1 + int(np.abs(totals[test + 1 : -1] - totals[test] - wanted).argmin())
        sizes = int(totals[valid] - totals[test]), int(totals[test])
        if not all(wanted / 2 - 1 <= size <= 2 * wanted + 1 for size in sizes):
            progress.warn(
                f"{source}: so many edges share a time that {sizes[0]} are held out for validation "
                f"and {sizes[1]} for test, not {wanted:.0f} each: give finer times, or another "
                "--holdout"
            )
        return TimeSplit(int(newest_first[valid]), int(newest_first[test]))
