"""Which edges train in which state of the buffer. Pure functions of the seed and the epoch."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stages.core.graph.graph import share_of_slices
from stages.core.planning.schedule import co_residence
from stages.families.table.streams import Stream

# Each slice is one read, so a graph of many buckets cuts each into fewer slices.
_MAX_SLICES = 150_000


class Piece(NamedTuple):
    """A piece is the edges that are read and shuffled together: slices of the training edges."""

    epoch: int
    number: int
    residents: np.ndarray
    upcoming: int | None
    starts: np.ndarray
    sizes: np.ndarray
    # On ranks: the partitions of each, and a mask of the partitions in this one's second group.
    shares: np.ndarray | None = None
    second_group: np.ndarray | None = None


class BucketShares:
    """Divides each bucket's edges among the states that hold it, which `holders` counts.

    That spreads a node's edges over the epoch, and gives each state work to hide its swap.
    """

    def __init__(
        self,
        starts: np.ndarray,
        sizes: np.ndarray,
        holders: np.ndarray,
        rng: np.random.Generator,
        readers: int = 1,
    ) -> None:
        self._starts, self._sizes, self._holders = starts, sizes, holders
        self._cuts = np.minimum(holders, max(1, readers * _MAX_SLICES // holders.size))
        self._phase = rng.integers(holders)
        self._seen = np.zeros_like(holders)

    def take(self, held: tuple[np.ndarray, ...]) -> tuple[np.ndarray, np.ndarray]:
        """The start and the size of the next slice of each bucket that `held` indexes."""
        cuts, seen = self._cuts[held], self._seen[held]
        low, high = (
            self._sizes[held] * ((visit * cuts + self._phase[held]) // self._holders[held]) // cuts
            for visit in (seen, seen + 1)
        )
        self._seen[held] += 1
        return self._starts[held] + low, high - low


@dataclass(frozen=True)
class EpochPlan:
    states: np.ndarray
    bucket_starts: np.ndarray
    bucket_sizes: np.ndarray
    piece_edges: int
    seed: int

    def of_all_ranks(self) -> list["EpochPlan"]:
        return [self]

    def states_of(self, epoch: int) -> np.ndarray:
        """The schedule under labels shuffled anew, starting from where the last epoch ended."""
        partitions = len(self.bucket_sizes)
        first, held = self.states[0], self.states[0]
        rest = np.setdiff1d(np.arange(partitions), first)
        labels = np.empty(partitions, np.int64)
        for each in range(epoch + 1):
            rng = np.random.default_rng([self.seed, Stream.PARTITION_LABELS, each])
            labels[first] = rng.permutation(held)
            labels[rest] = rng.permutation(np.setdiff1d(np.arange(partitions), held))
            held = labels[self.states[-1]]
        return labels[self.states]

    def pieces(self, epoch: int) -> Iterator[Piece]:
        """Every training edge once."""
        states = self.states_of(epoch) if len(self.states) > 1 else self.states
        rng = np.random.default_rng([self.seed, Stream.BUCKET_SHARES, epoch])
        holders = co_residence(states, len(self.bucket_sizes))
        shares = BucketShares(self.bucket_starts, self.bucket_sizes, holders, rng)
        index = 0
        for step, state in enumerate(states):
            residents = np.sort(state)
            starts, sizes = shares.take(np.ix_(residents, residents))
            arriving = np.setdiff1d(states[min(step + 1, len(states) - 1)], state)
            upcoming = int(arriving[0]) if len(arriving) else None
            parts = -(-int(sizes.sum()) // self.piece_edges)
            for part in rng.permutation(parts):
                slices = share_of_slices(starts, sizes, part, parts)
                yield Piece(epoch, index, residents, upcoming, *slices)
                index += 1
