"""The names that a run has met so far, held in memory so that each is spilled only once."""

import threading
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stages.core.runtime.jit import inner, lean_kernel, prefetch
from stages.core.storage.draws import scramble
from stages.core.storage.hashing import hash_names, string_buffers

_AHEAD = 32
_MOST_LOAD = 0.75
_MISSING = -1


class Found(NamedTuple):
    """Each name's place in the table and its hash. `new` are the names from the place `first`."""

    places: np.ndarray
    hashes: np.ndarray
    first: int
    new: pa.Array
    new_hashes: np.ndarray


class _Arrays(NamedTuple):
    """A slot has a key, and its name's place plus 1. Only text has `starts` in `characters`."""

    slots: np.ndarray
    hashes: np.ndarray
    starts: np.ndarray
    characters: np.ndarray


class NameTable:
    """A hash table of int32, int64 or text. Threads look names up together, and add in turn."""

    def __init__(self, kind: pa.DataType, seed: int) -> None:
        self._is_text, self._seed, self._lock = kind == pa.string(), seed, threading.Lock()
        self._count = 0
        slots = np.zeros((2, 2), np.int32 if kind == pa.int32() else np.int64)
        self._arrays: _Arrays | None = _Arrays(
            slots, *(np.zeros(1, dtype) for dtype in ("u8", "i8", "u1"))
        )

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in self._arrays or ())

    def close(self) -> None:
        with self._lock:
            self._arrays = None

    def add(self, names: pa.Array, room: int) -> Found | None:
        """None once the table would have outgrown `room` more bytes.

        A place is -1 if another name has the same key.
        """
        with self._lock:
            if not (arrays := self._arrays):
                return None
            count = self._count
        places = np.empty(len(names), np.int32)
        if self._is_text:
            _keys_of_texts(*_texts(names), keys := np.empty(len(names), np.int64))
        else:
            keys = np.array(names)
        _find(arrays.slots, keys, count, places)
        missing = np.flatnonzero(places == _MISSING)
        # Nearly all of these are new, and so this need not hold up the other threads.
        texts = names.take(missing).cast(pa.string())
        hashes, rows = hash_names(texts, self._seed), np.empty(len(missing), np.intp)
        with self._lock:
            if not (arrays := self._with_room(len(missing), texts.nbytes, room)):
                return None
            first = self._count
            self._count = _insert(arrays.slots, keys, missing, first, places, rows)
            rows = rows[: self._count - first]
            arrays.hashes[first : self._count] = hashes = hashes[rows]
            if self._is_text:
                (offsets, data), start = string_buffers(texts.take(rows)), arrays.starts[first]
                arrays.starts[first : self._count + 1] = start + offsets
                arrays.characters[start : start + len(data)] = data
        if self._is_text:
            _compare_texts(*_texts(names), arrays.starts, arrays.characters, places)
        return Found(places, arrays.hashes.take(places), first, texts.take(rows), hashes)

    def _with_room(self, names: int, text_bytes: int, room: int) -> _Arrays | None:
        """An array that grows is copied, since other threads may still be reading it."""
        if not (old := self._arrays):
            return None
        count = self._count + names
        characters = old.starts[self._count] + text_bytes if self._is_text else 0
        needs = int(count / _MOST_LOAD) + 1, count, (count + 1) * self._is_text, int(characters)
        sizes = [
            1 << (need - 1).bit_length() if need > len(each) else 0
            for need, each in zip(needs, old, strict=True)
        ]
        if sum(size * each[0].nbytes for size, each in zip(sizes, old, strict=True)) > room:
            self._arrays = None
            return None
        grown = [
            np.zeros((size, *each.shape[1:]), each.dtype) if size else each
            for size, each in zip(sizes, old, strict=True)
        ]
        if sizes[0]:
            _move_slots(old.slots, grown[0])
        for new, each in zip(grown[1:], old[1:], strict=True):
            if new is not each:
                new[: len(each)] = each
        self._arrays = _Arrays(*grown)
        return self._arrays


def _texts(names: pa.Array) -> list[np.ndarray]:
    """Read-only, whoever made them, so that each kernel is compiled once."""
    return [np.broadcast_to(each, each.shape) for each in string_buffers(names)]


@inner
def _first_slot(slots: np.ndarray, key: int) -> np.int64:
    return np.int64(scramble(np.uint64(key))) & (len(slots) - 1)


@inner
def _slot_of(slots: np.ndarray, key: int, count: int) -> np.int64:
    """Where the key is, or would go. A name past the first `count` may be half written."""
    at = _first_slot(slots, key)
    while 0 < slots[at, 1] <= count and slots[at, 0] != key:
        at = (at + 1) & (len(slots) - 1)
    return at


@lean_kernel
def _find(slots: np.ndarray, keys: np.ndarray, count: int, places: np.ndarray) -> None:
    for row in range(len(keys)):
        prefetch(slots, 2 * _first_slot(slots, keys[min(row + _AHEAD, len(keys) - 1)]))
        place = slots[_slot_of(slots, keys[row], count), 1]
        places[row] = place - 1 if place <= count else _MISSING


@lean_kernel
def _insert(
    slots: np.ndarray,
    keys: np.ndarray,
    rows: np.ndarray,
    count: int,
    places: np.ndarray,
    new: np.ndarray,
) -> int:
    """Returns the new count. `new` lists the places in `rows` that brought a new name."""
    first = count
    for i in range(len(rows)):
        prefetch(slots, 2 * _first_slot(slots, keys[rows[min(i + _AHEAD, len(rows) - 1)]]))
        row = rows[i]
        at = _slot_of(slots, keys[row], count)
        if not slots[at, 1]:
            new[count - first] = i
            count += 1
            slots[at, 0], slots[at, 1] = keys[row], count
        places[row] = slots[at, 1] - 1
    return count


@lean_kernel
def _move_slots(old: np.ndarray, slots: np.ndarray) -> None:
    for row in range(len(old)):
        if old[row, 1]:
            at = _slot_of(slots, old[row, 0], len(old))
            slots[at, 0], slots[at, 1] = old[row, 0], old[row, 1]


@lean_kernel
def _keys_of_texts(offsets: np.ndarray, data: np.ndarray, keys: np.ndarray) -> None:
    """FNV-1a."""
    for row in range(len(keys)):
        key = np.uint64(0xCBF29CE484222325)
        for at in range(offsets[row], offsets[row + 1]):
            key = (key ^ np.uint64(data[np.uint64(at)])) * np.uint64(0x100000001B3)
        keys[row] = key


@lean_kernel
def _compare_texts(
    offsets: np.ndarray,
    data: np.ndarray,
    starts: np.ndarray,
    characters: np.ndarray,
    places: np.ndarray,
) -> None:
    for row in range(len(places)):
        prefetch(starts, np.int64(places[min(row + 2 * _AHEAD, len(places) - 1)]))
        prefetch(characters, starts[places[min(row + _AHEAD, len(places) - 1)]])
        own = data[offsets[row] : offsets[row + 1]]
        held = characters[starts[places[row]] : starts[places[row] + 1]]
        differs = len(own) != len(held)
        for at in range(min(len(own), len(held))):
            differs |= own[at] != held[at]
        if differs:
            places[row] = _MISSING
