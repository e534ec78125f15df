"""Which node numbers belong to which type and partition."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from stages.core.storage.hashing import hash_edges
from stages.core.storage.upgrade import types_record

MAX_NODES = 2**31 - 1
MAX_TYPES = 256
# The partition of a node that is in the buffer at all times.
RESIDENT = -1
_MIN_SHARD_ROWS = 8


class Shard(NamedTuple):
    """The nodes of one type in one partition: a range of numbers, and one file of a model."""

    type: int
    partition: int
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start

    def key(self, content: str) -> str:
        return f"{content}-{self.type}-{self.partition:03d}"


@dataclass(frozen=True)
class Layout:
    """Nodes are numbered type by type, and each type is cut into equal partitions.

    A `resident` type is not cut: it is one shard, which stays in memory. Numbers do not depend
    on the count of partitions.
    """

    sizes: tuple[int, ...]
    partitions: int
    resident: tuple[int, ...] = ()

    @classmethod
    def of(cls, meta: dict[str, Any]) -> "Layout":
        return cls(tuple(meta["sides"]), meta["partitions"], tuple(types_record(meta)["resident"]))

    @classmethod
    def with_small_types(cls, sizes: tuple[int, ...], partitions: int) -> "Layout":
        """The smallest types are resident, up to half a partition, and any too small to cut."""
        resident, rows = [], 0
        for node_type in np.argsort(sizes, kind="stable")[:-1].tolist() if partitions > 1 else ():
            rows += sizes[node_type]
            too_small = sizes[node_type] < _MIN_SHARD_ROWS * partitions
            if too_small or rows <= sum(sizes) // (2 * partitions):
                resident.append(node_type)
        return cls(sizes, partitions, tuple(sorted(resident)))

    @property
    def nodes(self) -> int:
        return sum(self.sizes)

    @property
    def types(self) -> int:
        return len(self.sizes)

    @cached_property
    def partitioned(self) -> list[int]:
        return [each for each in range(self.types) if each not in self.resident]

    @cached_property
    def partition_rows(self) -> int:
        """The most nodes that a partition can hold."""
        return sum(map(self.shard_rows, self.partitioned))

    @property
    def resident_rows(self) -> int:
        return sum(self.sizes[each] for each in self.resident)

    def shard_rows(self, node_type: int) -> int:
        size = self.sizes[node_type]
        return size if node_type in self.resident else -(-size // self.partitions)

    @cached_property
    def starts(self) -> np.ndarray:
        """Each type's first node, and then the count of nodes."""
        return np.cumsum([0, *self.sizes])

    def type_range(self, node_type: int) -> tuple[int, int]:
        return int(self.starts[node_type]), int(self.starts[node_type + 1])

    def type_of(self, nodes: np.ndarray) -> np.ndarray:
        return self.starts[1:-1].searchsorted(nodes, "right")

    def shard(self, node_type: int, partition: int) -> Shard:
        """A resident type has the same shard, numbered 0, in every partition."""
        first, last = self.type_range(node_type)
        if node_type in self.resident:
            return Shard(node_type, 0, first, last)
        size, partition = last - first, int(partition)
        start, stop = (first - (-p * size // self.partitions) for p in (partition, partition + 1))
        return Shard(node_type, partition, start, stop)

    def shards(self, partition: int) -> list[Shard]:
        """The shards that come and go with a partition, which may be RESIDENT."""
        if partition == RESIDENT:
            return self.resident_shards
        return [self.shard(node_type, partition) for node_type in self.partitioned]

    @property
    def resident_shards(self) -> list[Shard]:
        return [self.shard(node_type, 0) for node_type in self.resident]

    @cached_property
    def all_shards(self) -> list[Shard]:
        """Every shard, in the order of node numbers."""
        cut = [shard for each in range(self.partitions) for shard in self.shards(each)]
        return sorted(cut + self.resident_shards)

    def partition_of(self, nodes: np.ndarray) -> np.ndarray:
        types = self.type_of(nodes) if self.types > 1 else 0
        partitions = (nodes - self.starts[types]) * self.partitions // np.take(self.sizes, types)
        if self.resident:
            partitions[np.isin(types, self.resident)] = RESIDENT
        return partitions

    def buckets_of(self, edges: np.ndarray) -> np.ndarray:
        """Each edge's bucket, which is the head's partition times P, plus the tail's.

        A resident end takes the other end's partition, so that its edge needs only that one in
        the buffer. Edges with two resident ends are spread over the partitions by hash.
        """
        if self.partitions == 1:
            return np.zeros(len(edges), np.int64)
        heads, tails = self.partition_of(edges[:, 0]), self.partition_of(edges[:, 2])
        if self.resident:
            spread = (hash_edges(edges) >> np.uint64(32)).astype(np.int64) % self.partitions
            heads = np.where(heads == RESIDENT, np.where(tails == RESIDENT, spread, tails), heads)
            tails = np.where(tails == RESIDENT, heads, tails)
        return heads * self.partitions + tails
