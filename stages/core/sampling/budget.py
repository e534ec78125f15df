"""The memory that making batches takes, and sharing it out among threads."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

# A link: its number, the copy that joins the hops, and the packed one.
BYTES_A_LINK = 12
# A node: its number, scale and packed copies, four places of a hash table, and its degree.
_BYTES_A_NODE = 56


def working_bytes(links: int, nodes: int) -> int:
    return BYTES_A_LINK * links + _BYTES_A_NODE * nodes


def most_working_bytes(seeds: int, fanout: Sequence[int], nodes: int, links: int) -> int:
    """The most that a batch of `seeds` takes, in a graph of that many nodes and links."""
    newest, drawn = seeds, 0
    for count in fanout:
        drawn += newest * count
        newest = min(newest * count, nodes)
    return working_bytes(min(drawn, links), min(seeds + drawn, nodes))


class MemoryShares:
    """Threads wait until their bytes are free. One that needs more than all runs alone."""

    def __init__(self, size: int) -> None:
        self._size = self._free = size
        self._queue, self._freed = threading.Lock(), threading.Condition()

    @contextmanager
    def holding(self, need: int) -> Iterator[None]:
        need = min(need, self._size)
        # Only the first in the queue waits for room, so small needs cannot starve a large one.
        with self._queue, self._freed:
            self._freed.wait_for(lambda: self._free >= need)
            self._free -= need
        try:
            yield
        finally:
            with self._freed:
                self._free += need
                self._freed.notify()
