"""An array of strings in a scratch file."""

from typing import NamedTuple

import pyarrow as pa

from stages.core.storage.hashing import string_buffers
from stages.core.storage.spill import Scratch, Stored


class SpilledText(NamedTuple):
    offsets: Stored
    data: Stored

    @classmethod
    def put(cls, scratch: Scratch, texts: pa.Array) -> "SpilledText":
        """`texts` has no nulls."""
        return cls(*map(scratch.put, string_buffers(texts)))

    def get(self, scratch: Scratch) -> pa.Array:
        offsets, data = (pa.py_buffer(scratch.get(stored)) for stored in self)
        return pa.StringArray.from_buffers(self.offsets.rows - 1, offsets, data)
