"""A log as its users' histories: each user's events in order, with their weights."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stages.core.graph.adjacency import Adjacency, Entries
from stages.core.graph.graph import Graph
from stages.core.runtime.arrays import pack, run_starts, starts_of
from stages.core.runtime.job import Job
from stages.core.runtime.memory import blocks
from stages.core.storage.hashing import mix
from stages.families.blend.settings import sides_of

# A user's older events are left out, so that no robot can fill the memory.
MAX_HISTORY = 1 << 14
# A user's k-th latest event counts for these to the power k.
_FADES = (0.85, 0.4)


class Events(NamedTuple):
    """Sorted by user and item. Items count from 0, and weights are shares of their mean."""

    users: np.ndarray
    items: np.ndarray
    weights: np.ndarray
    times: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Events":
        return Events(*(column[rows] for column in self))

    @classmethod
    def joined(cls, parts: list["Events"]) -> "Events":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def pair_hashes(self, seed: int = 0) -> np.ndarray:
        return mix(mix(pack(self.users, self.items).view(np.uint64)) + np.uint64(seed))

    def latest(self) -> "Events":
        """Each user's latest `MAX_HISTORY` events."""
        if np.diff(run_starts(self.users), append=len(self.users)).max(initial=0) <= MAX_HISTORY:
            return self
        order = np.lexsort((self.pair_hashes(), self.times, self.users))
        return self.take(np.sort(order[_later_rows(self.users) < MAX_HISTORY]))


class Histories(NamedTuple):
    """The events of the users from `first` on, oldest first. User i's start at `starts[i]`.

    A pair's `taste` is the mean weight of its events, and lies on the last of them. `order` is an
    event's weight beside its neighbours. `fading` has a column for each of `_FADES`, or none.
    """

    first: int
    starts: np.ndarray
    items: np.ndarray
    times: np.ndarray
    taste: np.ndarray
    order: np.ndarray
    fading: np.ndarray

    @classmethod
    def of(cls, events: Events, users: slice, is_ordered: bool) -> "Histories":
        # A thousand plays are not a thousand times the liking.
        weights = np.log2(1 + events.weights)
        pairs = run_starts(events.users, events.items)
        repeats = np.diff(pairs, append=len(weights))
        taste = np.zeros(len(weights))
        last = pairs + repeats - 1
        if is_ordered and len(pairs) < len(weights):
            last = np.lexsort((events.times, events.items, events.users))[last]
        taste[last] = _run_means(weights, pairs)
        order = weights / np.sqrt(repeats.repeat(repeats))
        rows, fading = np.arange(len(weights)), np.zeros((len(weights), 0))
        if is_ordered:
            # The order within a basket is drawn anew for each user, so that it teaches nothing.
            rows = np.lexsort((events.pair_hashes(), events.times, events.users))
            baskets, later = run_starts(events.users, events.times[rows]), _later_rows(events.users)
            sizes = np.diff(baskets, append=len(rows))
            shares = [_run_means(fade**later, baskets).repeat(sizes) for fade in _FADES]
            fading = np.column_stack(shares) * weights[rows, None]
        starts = events.users.searchsorted(np.arange(users.start, users.stop + 1))
        floats = (each.astype(np.float32) for each in (taste[rows], order[rows], fading))
        return cls(
            users.start, starts, events.items[rows].astype(np.int32), events.times[rows], *floats
        )

    @property
    def users(self) -> slice:
        return slice(self.first, self.first + len(self.starts) - 1)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """For each user, the sum of a value of each event."""
        return np.diff(starts_of(values, np.float64)[self.starts]).astype(np.float32)

    def readings(self, rarity: np.ndarray) -> np.ndarray:
        """Each event's weight in each way to read a history. `rarity` is that of its item."""
        return np.column_stack([self.taste, self.taste * rarity, self.fading])

    def gates(self) -> np.ndarray:
        """A user's bias floats. The first two also say how the user's readings count."""
        degrees = self.sums(self.taste)
        is_warm = np.diff(self.starts) > 0
        return np.column_stack([is_warm, is_warm * (np.log1p(degrees) / 2 - 1), ~is_warm])


def read_events(
    graph: Graph, rows: int, is_ordered: bool, job: Job
) -> Iterator[tuple[slice, Events]]:
    """Blocks of about `rows` training events, of whole users. Users count from 0."""
    adjacency, (users, items) = Adjacency.of(graph, "train", job), sides_of(graph)
    nothing = Entries(*np.zeros((3, 0), np.int32))

    def events_of(entries: Entries) -> Events:
        ones = np.ones(len(entries.nodes), np.float32)
        mean = graph.artifact.meta.get("mean_weight", 1)
        weights = ones if entries.weights is None else entries.weights / mean
        times = entries.times if is_ordered and entries.times is not None else 0 * ones
        ends = entries.nodes - users.start, entries.neighbours - items.start
        return Events(*ends, weights, times.astype(np.int64)).take(weights > 0)

    # Few enough users that a block's sums of rows are small too.
    for low, high in blocks(users.start, users.stop, max(1, rows // 16)):
        before = starts_of(adjacency.counts(np.arange(low, high)))[:-1]
        for first, stop in pairwise([*(low + run_starts(before // rows)).tolist(), high]):
            events = events_of(nothing)
            for entries in adjacency.entries(np.arange(first, stop), 2 * rows):
                events = Events.joined([events, events_of(entries)]).latest()
            yield slice(first - users.start, stop - users.start), events


def _later_rows(users: np.ndarray) -> np.ndarray:
    """For each row of a sorted array, how many later rows are equal to it."""
    return users.searchsorted(users, "right") - 1 - np.arange(len(users))


def _run_means(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    sums = np.add.reduceat(values, starts) if len(starts) else values
    return sums / np.diff(starts, append=len(values))
