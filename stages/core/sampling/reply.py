"""A sampler's answer, whose features are gathered only as they are sent."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stages.core.runtime.message import Message

CHUNK_BYTES = 2 << 20


@dataclass(frozen=True)
class Reply:
    """With a `table`, the message gains `features`: the table's rows for its `nodes`."""

    message: Message
    table: np.ndarray | None = None

    def whole(self) -> Message:
        if self.table is None:
            return self.message
        features = self.table.take(self.message.arrays["nodes"], axis=0)
        return Message(self.message.fields, {**self.message.arrays, "features": features})

    @cached_property
    def _head(self) -> np.ndarray:
        if self.table is None:
            return self.message.pack()
        shape = len(self.message.arrays["nodes"]), self.table.shape[1]
        return self.message.pack({"features": (self.table.dtype.str, shape)})

    @property
    def nbytes(self) -> int:
        rows = 0 if self.table is None else len(self.message.arrays["nodes"]) * self.table[0].nbytes
        return len(self._head) + rows

    def chunks(self) -> Iterator[np.ndarray]:
        """The packed message in pieces, so that a server never holds a batch's features."""
        for start in range(0, len(self._head), CHUNK_BYTES):
            yield self._head[start : start + CHUNK_BYTES]
        for rows in self.features():
            yield rows.ravel().view(np.uint8)

    def features(self) -> Iterator[np.ndarray]:
        """The table's rows, a chunk at a time."""
        if self.table is not None:
            nodes, step = self.message.arrays["nodes"], CHUNK_BYTES // self.table[0].nbytes
            for start in range(0, len(nodes), step):
                yield self.table.take(nodes[start : start + step], axis=0)
