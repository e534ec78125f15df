"""Which edges train in which state of the buffer. Pure functions of the seed and the epoch."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from stages.core.graph.graph import share_of_slices
from stages.core.planning.schedule import co_residence
from stages.families.table.hubs import HEAD_IS_HUB, TAIL_IS_HUB
from stages.families.table.streams import Stream

# Each slice is one read, so a graph of many buckets cuts each into fewer slices.
_MAX_SLICES = 150_000


class Piece(NamedTuple):
    """A piece is the edges that are read and shuffled together: slices of the training edges.

    Where there are hubs, it has only the edges of one of the `kinds` from each slice.
    """

    epoch: int
    number: int
    residents: np.ndarray
    upcoming: int | None
    starts: np.ndarray
    sizes: np.ndarray
    kinds: np.ndarray
    # On ranks: the partitions of each, and a mask of the partitions in this one's second group.
    shares: np.ndarray | None = None
    second_group: np.ndarray | None = None


class BucketShares:
    """Divides each bucket's edges among the states that hold it, which `holders` counts.

    That spreads a node's edges over the epoch, and gives each state work to hide its swap. Where
    `holders` has one row or one column, the heads' or the tails' partition need not be held.
    """

    def __init__(
        self,
        starts: np.ndarray,
        sizes: np.ndarray,
        holders: np.ndarray,
        rng: np.random.Generator,
        readers: int,
    ) -> None:
        self._starts, self._sizes, self._holders = starts, sizes, holders
        self._cuts = np.minimum(holders, max(1, readers * _MAX_SLICES // sizes.size))
        self._phase = rng.integers(holders, size=sizes.shape)
        self._seen = np.zeros_like(holders)
        self._free = tuple(axis for axis in range(2) if holders.shape[axis] < len(sizes))
        self._means = sizes.sum(axis=self._free, keepdims=True) / holders

    def take(self, held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The start and the size of the next slice of each bucket that some partitions allow."""
        own, buckets = self._index(held, 1), self._index(held, len(self._sizes))
        cuts, seen, holders = self._cuts[own], self._seen[own], self._holders[own]
        sizes, phase = self._sizes[buckets], self._phase[buckets]
        low, high = (
            sizes * ((visit * cuts + phase) // holders) // cuts for visit in (seen, seen + 1)
        )
        self._seen[own] += 1
        return (self._starts[buckets] + low).ravel(), (high - low).ravel()

    def measure(self, held: np.ndarray, is_own: bool) -> tuple[int, tuple[np.ndarray, ...]]:
        """A count of edges on which all ranks agree, and a rank's own slices.

        The slices that hubs allow are too many for every rank to work out all others'.
        """
        if not self._free:
            slices = self.take(held)
            return int(slices[1].sum()), slices
        count = int(self._means[self._index(held, 1)].sum())
        if is_own:
            return count, self.take(held)
        self._seen[self._index(held, 1)] += 1
        return count, ()

    def _index(self, held: np.ndarray, free_size: int) -> tuple[np.ndarray, ...]:
        free = np.arange(free_size if len(held) else 0)
        return np.ix_(*(free if axis in self._free else held for axis in range(2)))


class StateShares:
    """The slices of each state. `visits` counts the states that train, of all ranks."""

    def __init__(
        self,
        buckets: tuple[np.ndarray, np.ndarray],
        holders: np.ndarray,
        visits: int,
        has_hubs: bool,
        rng: np.random.Generator,
        readers: int = 1,
    ) -> None:
        by_kind, of_one = {0: holders}, holders.diagonal()
        if has_hubs:
            by_kind |= {HEAD_IS_HUB: of_one[None], TAIL_IS_HUB: of_one[:, None]}
            by_kind[HEAD_IS_HUB + TAIL_IS_HUB] = np.array([[visits]])
        self._shares = {
            kind: BucketShares(*buckets, each, rng, readers) for kind, each in by_kind.items()
        }

    def take(self, held: np.ndarray, rank: int = 0) -> tuple[int, tuple[np.ndarray, ...]]:
        """`held` has each rank's partitions.

        Returns about the most edges that a rank reads, and one rank's starts, sizes and kinds.
        """
        counts, parts = np.zeros(len(held), np.int64), []
        for (kind, shares), each in product(self._shares.items(), range(len(held))):
            count, slices = shares.measure(held[each], each == rank)
            counts[each] += count
            if each == rank:
                parts.append((*slices, np.full(len(slices[0]), kind, np.uint8)))
        return int(counts.max()), tuple(map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class EpochPlan:
    states: np.ndarray
    bucket_starts: np.ndarray
    bucket_sizes: np.ndarray
    piece_edges: int
    seed: int
    has_hubs: bool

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
        buckets = self.bucket_starts, self.bucket_sizes
        shares = StateShares(buckets, holders, len(states), self.has_hubs, rng)
        index = 0
        for step, state in enumerate(states):
            residents = np.sort(state)
            starts, sizes, kinds = shares.take(residents[None])[1]
            arriving = np.setdiff1d(states[min(step + 1, len(states) - 1)], state)
            upcoming = int(arriving[0]) if len(arriving) else None
            parts = -(-int(sizes.sum()) // self.piece_edges)
            for part in rng.permutation(parts):
                slices = share_of_slices(starts, sizes, part, parts)
                yield Piece(epoch, index, residents, upcoming, *slices, kinds)
                index += 1
