"""One query's evidence. Each piece of it is a vote for a candidate, with a strength up to 1."""

from typing import NamedTuple

import numpy as np

from stages.core.runtime.jit import inner

FULL = -1
MOST_SLOTS, _MOST_VOTES = 1 << 14, 1 << 16
# Added to the cases of a confidence, so that one case of one is weak evidence.
PRIOR_CASES = 5
# The columns of `Votes.rows`.
SLOT, KIND, WITNESS, HITS, CASES = range(5)


class Slots(NamedTuple):
    """Numbers keys from 0 as they come. Each slot has some counters, which start at 0."""

    table: np.ndarray
    keys: np.ndarray
    places: np.ndarray
    counters: np.ndarray
    used: np.ndarray

    @classmethod
    def new(cls) -> "Slots":
        keys, places = np.zeros((2, MOST_SLOTS), np.int64)
        table, counters = np.full(4 * MOST_SLOTS, FULL, np.int16), np.zeros((MOST_SLOTS, 4), "i4")
        return cls(table, keys, places, counters, np.zeros(1, np.int64))


class Votes(NamedTuple):
    """A witness tells a vote's kind which edges it rests on. `values` has strengths and weights."""

    rows: np.ndarray
    values: np.ndarray
    used: np.ndarray

    @classmethod
    def new(cls) -> "Votes":
        rows, values = np.zeros((_MOST_VOTES, 5), np.int64), np.zeros((_MOST_VOTES, 2), np.float32)
        return cls(rows, values, np.zeros(1, np.int64))


@inner
def clear_slots(slots: Slots) -> None:
    for slot in range(slots.used[0]):
        slots.table[slots.places[slot]] = FULL
    slots.used[0] = 0


@inner
def place_of(slots: Slots, key: int) -> int:
    """The place in the table that has the key's slot, or FULL."""
    mask = len(slots.table) - 1
    place = (key * 0x9E3779B1 >> 15) & mask
    while slots.table[place] != FULL and slots.keys[slots.table[place]] != key:
        place = (place + 1) & mask
    return place


@inner
def slot_of(slots: Slots, key: int) -> np.int64:
    """FULL if the key is new, and no slot is left."""
    place = place_of(slots, key)
    slot = np.int64(slots.table[place])
    if slot == FULL and slots.used[0] < MOST_SLOTS:
        slot = slots.used[0]
        slots.used[0] += 1
        slots.table[place], slots.keys[slot], slots.places[slot] = slot, key, place
        for counter in range(4):
            slots.counters[slot, counter] = 0
    return slot


@inner
def cast(
    votes: Votes, row: tuple[int, int, int, int, int], strength: float, weight: float = 1.0
) -> None:
    """`row` has the columns from SLOT to CASES. Votes past the room are dropped."""
    at = votes.used[0]
    if row[SLOT] != FULL and at < len(votes.rows):
        own = votes.rows[at]
        own[SLOT], own[KIND], own[WITNESS], own[HITS], own[CASES] = row
        votes.values[at, 0], votes.values[at, 1] = strength, weight
        votes.used[0] += 1
