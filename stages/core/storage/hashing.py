"""Hashes that decide node numbers and holdouts. They must never change between releases."""

from typing import Any

import numpy as np
import pyarrow as pa

STRIDE = np.uint64(0x9E3779B97F4A7C15)
SCRAMBLE_FACTORS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_TAIL_MASKS = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


def scramble(state: Any) -> Any:
    """SplitMix64's finaliser, for a uint64 in a kernel or, in place, for an array of them."""
    state ^= state >> np.uint64(30)
    state *= SCRAMBLE_FACTORS[0]
    state ^= state >> np.uint64(27)
    state *= SCRAMBLE_FACTORS[1]
    state ^= state >> np.uint64(31)
    return state


def mix(values: np.ndarray) -> np.ndarray:
    """One step of SplitMix64: a one-to-one hash of uint64 values."""
    return scramble(values + STRIDE)


def string_buffers(names: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The offsets, from 0, and the bytes of a string array without nulls."""
    _, offsets_buffer, data = names.buffers()
    offsets = np.frombuffer(offsets_buffer, np.int32, len(names) + 1, names.offset * 4)
    return offsets - offsets[0], np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]


def hash_names(names: pa.Array, seed: int) -> np.ndarray:
    """One uint64 a name: its length and seed, then its bytes mixed in eight at a time."""
    offsets, data = string_buffers(names)
    padded = np.concatenate([data, np.zeros(8, np.uint8)])
    words = np.ndarray(len(data) + 1, "<u8", padded, strides=(1,))
    position, left = offsets[:-1].astype(np.int64), np.diff(offsets)
    state = left.astype(np.uint64) ^ mix(np.array([seed], np.uint64))
    hashes, rows = np.empty_like(state), np.arange(len(names))
    while len(rows):
        state = mix(mix(state) ^ (words[position] & _TAIL_MASKS[np.minimum(left, 8)]))
        position, left = position + 8, left - 8
        if not (going := left > 0).all():
            hashes[rows] = state
            rows, state, position, left = rows[going], state[going], position[going], left[going]
    return hashes


def hash_edges(edges: np.ndarray) -> np.ndarray:
    heads, relations, tails = (column.astype(np.uint64) for column in edges.T)
    return mix(mix(heads << np.uint64(32) | tails) + relations)
