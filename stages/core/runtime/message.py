"""What processes send each other: JSON and arrays of numbers, never a pickle."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

_ALIGNMENT = 8


def _padded(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


@dataclass(frozen=True)
class Message:
    fields: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays.values())

    def pack(self, trailing: Mapping[str, tuple[str, tuple[int, ...]]] | None = None) -> np.ndarray:
        """The header's length, the header, and the arrays, each at a multiple of 8 bytes.

        `trailing` declares the type and shape of one more array, whose bytes the caller appends.
        """
        shapes = {name: (array.dtype.str, array.shape) for name, array in self.arrays.items()}
        header = json.dumps([self.fields, {**shapes, **(trailing or {})}]).encode()
        parts = [np.array([len(header)], "<i8"), np.frombuffer(header, np.uint8)]
        parts += [np.ascontiguousarray(array) for array in self.arrays.values()]
        packed, at = np.empty(sum(_padded(part.nbytes) for part in parts), np.uint8), 0
        for part in parts:
            end = at + _padded(part.nbytes)
            packed[at : at + part.nbytes] = part.reshape(-1).view(np.uint8)
            packed[at + part.nbytes : end] = 0
            at = end
        return packed

    @classmethod
    def unpack(cls, packed: np.ndarray) -> "Message":
        """The arrays are views of `packed`."""
        length = int(packed[:8].view("<i8")[0])
        fields, shapes = json.loads(packed[8 : 8 + length].tobytes())
        arrays, at = {}, 8 + _padded(length)
        for name, (dtype, shape) in shapes.items():
            arrays[name] = np.frombuffer(packed.data, dtype, math.prod(shape), at).reshape(shape)
            at += _padded(arrays[name].nbytes)
        return cls(fields, arrays)
