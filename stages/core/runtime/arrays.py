"""Helpers for sorted arrays, for pairs of numbers, and for lists that lie end to end.

Lists lie end to end as the rows of a CSR matrix do: list i is `values[starts[i]:starts[i + 1]]`.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, DTypeLike


def find(ordered: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's place in a sorted array that is not empty, and whether the value is there."""
    index = np.minimum(ordered.searchsorted(values), len(ordered) - 1)
    return index, ordered[index] == values


def between(ordered: np.ndarray, start: int, stop: int) -> slice:
    """The part of a sorted array with `start <= value < stop`."""
    return slice(*ordered.searchsorted([start, stop]))


def run_starts(*columns: np.ndarray) -> np.ndarray:
    """Where each run of equal rows starts."""
    differs = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return np.flatnonzero(np.append(len(columns[0]) > 0, differs))


def places_in_runs(ordered: np.ndarray) -> np.ndarray:
    """For each value of a sorted array, how many equal ones come before it."""
    return np.arange(len(ordered)) - ordered.searchsorted(ordered)


def sorted_distinct(values: np.ndarray) -> np.ndarray:
    # Sorting is several times quicker than the hash table in `np.unique`.
    values = np.sort(values)
    return values[np.append(True, values[1:] != values[:-1])[: len(values)]]


def equal_rows(keys: np.ndarray) -> list[np.ndarray]:
    """The rows of each distinct key, in the order of the keys."""
    order = keys.argsort(kind="stable")
    return np.split(order, run_starts(keys[order])[1:]) if len(keys) else []


def pack(high: np.ndarray, low: np.ndarray | int) -> np.ndarray:
    """Two numbers as one, which sorts by the first and then by the second."""
    return high.astype(np.int64) << 32 | low


def unpack(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return keys >> 32, keys & 0xFFFFFFFF


def starts_of(lengths: ArrayLike, dtype: DTypeLike = np.int64) -> np.ndarray:
    """Where lists of these lengths start, and then where the last one ends."""
    lengths = np.asarray(lengths)
    starts = np.zeros(len(lengths) + 1, dtype)
    np.cumsum(lengths, dtype=dtype, out=starts[1:])
    return starts


def even_spans(starts: np.ndarray, most: int) -> list[slice]:
    """The lists in runs that have about `most` values each."""
    firsts = run_starts(starts[:-1] // most).tolist()
    return [slice(*ends) for ends in pairwise([*firsts, len(starts) - 1])]


def owners_of(starts: np.ndarray) -> np.ndarray:
    """For each value, the number of its list."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def ranges(firsts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges `firsts[i]:firsts[i] + lengths[i]`, end to end."""
    starts = starts_of(lengths)
    return np.repeat(firsts - starts[:-1], lengths) + np.arange(starts[-1])


def take_lists(starts: np.ndarray, lists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The new starts of the chosen lists, and the old places of their values."""
    firsts = starts[lists]
    lengths = starts[lists + 1] - firsts
    return starts_of(lengths), ranges(firsts, lengths)
