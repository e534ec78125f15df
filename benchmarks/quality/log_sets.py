"""The logs of `make bench-quality`: how each is read and split, and what is asked of it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import Bench

DAY = 86_400
LOWEST_RATING = 7
# Rows of user, item and perhaps time: for training, for validation and for the test.
Splits = list[np.ndarray]
Reader = Callable[[Path], Splits]


@dataclass(frozen=True)
class Task:
    """To find each user's `held_out` items among `top` new ones, having seen the `known` rows."""

    known: np.ndarray
    held_out: np.ndarray
    top: int

    @property
    def shape(self) -> np.ndarray:
        """The counts of known users and items, which have the lowest numbers."""
        return self.known[:, :2].max(axis=0) + 1

    @property
    def has_times(self) -> bool:
        return self.known.shape[1] > 2

    def weights(self, half_life: float) -> np.ndarray:
        """`half_life` counts days, or a user's own events where the times are positions from 0."""
        if not self.has_times:
            return np.ones(len(self.known))
        users, _, times = self.known.T
        if times.min():
            return 0.5 ** ((times.max() - times) / DAY / half_life)
        return 0.5 ** ((np.bincount(users)[users] - 1 - times) / half_life)

    def chart(self, half_life: float = np.inf) -> np.ndarray:
        return np.bincount(self.known[:, 1], self.weights(half_life))


@dataclass(frozen=True)
class Log:
    """`test` knows the validation rows too, as published models do."""

    name: str
    valid: Task
    test: Task

    @classmethod
    def read(cls, bench: Bench, name: str) -> "Log":
        read, top = LOGS[name]
        splits = read(bench.data)
        rows = np.concatenate(splits)
        for column in rows.T[:2]:
            column[:] = pa.array(column).dictionary_encode().indices
        valid, test = np.cumsum([len(each) for each in splits[:2]])
        return cls(
            name, Task(rows[:valid], rows[valid:test], top), Task(rows[:test], rows[test:], top)
        )


def _published(folder: str, data: Path) -> Splits:
    formats = {
        "read_options": pyarrow.csv.ReadOptions(autogenerate_column_names=True),
        "parse_options": pyarrow.csv.ParseOptions(delimiter="\t"),
    }
    paths = (data / folder / f"{split}.tsv.gz" for split in ("train", "valid", "test"))
    tables = [pyarrow.csv.read_csv(path, **formats) for path in paths]
    users, items, *times = pa.concat_tables(tables).columns[:3]
    rows = np.column_stack([users, items.combine_chunks().dictionary_encode().indices, *times])
    return np.split(rows, np.cumsum([len(each) for each in tables[:2]]))


def _cut(rows: np.ndarray, share: float) -> Splits:
    return np.split(rows, [int((1 - 2 * share) * len(rows)), int((1 - share) * len(rows))])


def _movietweetings(data: Path) -> Splits:
    rows = np.loadtxt(data / "movietweetings/ratings.csv.gz", np.int64, delimiter=",", skiprows=1)
    rows = rows[rows[:, 2] >= LOWEST_RATING][:, [0, 1, 3]]
    return _cut(rows[rows[:, 2].argsort(kind="stable")], 0.05)


def _at_random(read: Reader, data: Path, kept: float = 1) -> Splits:
    """A share of a log's distinct pairs, without their times. Its test rows stay unread."""
    pairs = np.unique(np.concatenate(read(data)[:2])[:, :2], axis=0)
    return _cut(np.random.default_rng(0).permutation(pairs)[: int(kept * len(pairs))], 0.1)


_gowalla, _retail = partial(_published, "gowalla"), partial(_published, "online-retail")
# Each log's reader, and the length of its lists.
DATED: dict[str, tuple[Reader, int]] = {
    "movietweetings": (_movietweetings, 20),
    "online-retail": (_retail, 10),
    "yoochoose": (partial(_published, "yoochoose-100k"), 20),
    "beauty": (partial(_published, "beauty"), 10),
    "sports": (partial(_published, "sports"), 10),
}
UNDATED: dict[str, tuple[Reader, int]] = {
    "small": (partial(_at_random, _movietweetings), 20),
    "dense": (partial(_at_random, _retail), 20),
    "sparse": (partial(_at_random, _gowalla, kept=0.15), 20),
}
LOGS: dict[str, tuple[Reader, int]] = {
    **DATED,
    **UNDATED,
    "gowalla": (_gowalla, 20),
    "yelp2018": (partial(_published, "yelp2018"), 20),
}
