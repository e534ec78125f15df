"""Which node numbers belong to which side and partition."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

MAX_NODES = 2**31 - 1
MAX_PARTITIONS = 256
SIDE_NAMES = ("head", "tail")


class Shard(NamedTuple):
    """The nodes of one side in one partition: a range of numbers, and one file of a model."""

    side: int
    partition: int
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start

    def key(self, content: str) -> str:
        return f"{content}-{self.side}-{self.partition:03d}"


@dataclass(frozen=True)
class Layout:
    """Nodes are numbered side by side, and each side is cut into equal partitions.

    A bipartite graph has two sides, and any other has one. Numbers do not depend on the count
    of partitions.
    """

    sides: tuple[int, ...]
    partitions: int

    @property
    def nodes(self) -> int:
        return sum(self.sides)

    @property
    def bipartite(self) -> bool:
        return len(self.sides) == 2

    @property
    def tail_side(self) -> int:
        return len(self.sides) - 1

    @property
    def partition_rows(self) -> int:
        """The most nodes that a partition can hold."""
        return sum(map(self.shard_rows, range(len(self.sides))))

    def shard_rows(self, side: int) -> int:
        return -(-self.sides[side] // self.partitions)

    @cached_property
    def bounds(self) -> np.ndarray:
        """`bounds[side, p]` is the first node of partition p; the last column ends the side."""
        steps = np.arange(self.partitions + 1)
        return np.array(
            [
                sum(self.sides[:side]) - (-steps * size // self.partitions)
                for side, size in enumerate(self.sides)
            ]
        )

    def side_range(self, side: int) -> tuple[int, int]:
        return int(self.bounds[side, 0]), int(self.bounds[side, -1])

    def shard(self, side: int, partition: int) -> Shard:
        start, stop = self.bounds[side, partition : partition + 2]
        return Shard(side, int(partition), int(start), int(stop))

    def shards(self, partition: int) -> list[Shard]:
        return [self.shard(side, partition) for side in range(len(self.sides))]

    @cached_property
    def all_shards(self) -> list[Shard]:
        """In the order of node numbers."""
        return sorted(shard for each in range(self.partitions) for shard in self.shards(each))

    def partition_of(self, nodes: np.ndarray, side: int) -> np.ndarray:
        return (nodes.astype(np.int64) - self.bounds[side, 0]) * self.partitions // self.sides[side]
