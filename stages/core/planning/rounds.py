"""How ranks share the partitions through an epoch. Pure functions, so every rank has the plan.

The partitions are divided into two groups for each rank. In a round a rank's share is two groups,
and in 2 * workers - 1 rounds every pair of groups is some rank's share. A round has one sub-round
or more, and in a sub-round each rank trains among the partitions that it holds.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stages.core.graph.options import MAX_PARTITIONS, MAX_WORKERS
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Progress

# Fills a group that is short of a partition, and the place of one that is on its way.
NO_PARTITION = -1
# An edge always meets the negatives of its own two partitions. With more, most of them change.
GROUP_PARTITIONS = 4
# A shorter sub-round would draw its negatives from too few edges, and has little time to hide.
_MIN_SUBROUND_EDGES = 8000
# The number of the random stream that labels the partitions in training.
_LABELS_STREAM = 1


def share_size(partitions: int, workers: int) -> int:
    """The most partitions that a rank has in a round."""
    return partitions if workers == 1 else 2 * -(-partitions // (2 * workers))


def partitions_for(workers: int, needed: int = 1) -> int:
    """The count to cut for `workers` ranks, where the memory asks for `needed`: equal groups."""
    if workers == 1:
        return needed
    groups = 2 * workers
    size = max(GROUP_PARTITIONS, -(-needed // groups))
    return groups * min(size, MAX_PARTITIONS // groups)


def check_partitions(graph: Path, partitions: int, workers: int, progress: Progress) -> None:
    remedy = f"cut it again by `gemb partition ... --workers {workers}`, with no --partitions"
    if workers > MAX_WORKERS:
        raise InputError(f"the job has {workers} ranks: train on at most {MAX_WORKERS}")
    if workers > 1 and partitions < 2 * workers:
        raise InputError(
            f"{graph} has {partitions} partition(s), and {workers} ranks need at least "
            f"{2 * workers}: {remedy}"
        )
    if partitions != partitions_for(workers, partitions):
        cost = "time" if partitions % (2 * workers) else "accuracy"
        progress.warn(
            f"the {partitions} partitions of {graph} suit {workers} ranks badly, which costs "
            f"{cost}: {remedy}"
        )


def pair_groups(workers: int) -> np.ndarray:
    """Each round's two groups for each rank. From round to round a rank changes only one."""
    last = 2 * workers - 1
    rounds = [np.array([(rank, last - rank) for rank in range(workers)])]
    for number in range(1, last):
        # The circle method: two groups meet when their sum is this number, and one has no match.
        partner = (number - np.arange(last + 1)) % last
        unmatched = np.flatnonzero(partner[:last] == np.arange(last))[0]
        partner[unmatched], partner[last] = last, unmatched
        rounds.append(_with_new_partners(rounds[-1], partner))
    return np.array(rounds)


def _with_new_partners(pairs: np.ndarray, partner: np.ndarray) -> np.ndarray:
    """A rank keeps one group and takes its partner from another rank, which keeps its other."""
    places = {group: place for place, group in np.ndenumerate(pairs)}
    changed, waiting = pairs.copy(), set(range(len(pairs)))
    while waiting:
        rank, given = min(waiting), 1
        while rank in waiting:
            waiting.remove(rank)
            taken = changed[rank, given] = partner[pairs[rank, 1 - given]]
            rank, given = places[taken]
    return changed


class Assignment(NamedTuple):
    """An epoch's shares, by rank, group and place: around its first trades, and in each round."""

    before: np.ndarray
    after: np.ndarray
    rounds: np.ndarray


class Subround(NamedTuple):
    """A row for each rank. `upcoming` is the partition that it fetches while it trains."""

    shares: np.ndarray
    held: np.ndarray
    upcoming: np.ndarray
    trains: bool


@dataclass(frozen=True)
class Rounds:
    """`states` is the buffer's schedule over the places of a share: one state, if that fits."""

    bucket_sizes: np.ndarray
    workers: int
    states: np.ndarray

    @property
    def partitions(self) -> int:
        return len(self.bucket_sizes)

    @property
    def group_size(self) -> int:
        return share_size(self.partitions, self.workers) // 2

    @property
    def in_memory(self) -> bool:
        return len(self.states) == 1

    @property
    def overlaps(self) -> bool:
        """Whether the ranks train while a partition travels, or only once all have arrived."""
        count = (2 * self.workers - 1) * (self.group_size + 1)
        return self.bucket_sizes.sum() >= _MIN_SUBROUND_EDGES * count * self.workers

    def assign(self, epoch: int, seed: int) -> Assignment:
        """Each rank passes a random half of its last share to others, and makes new groups."""
        rng, pairs = np.random.default_rng([seed, _LABELS_STREAM]), pair_groups(self.workers)
        places = np.full(2 * self.workers * self.group_size, NO_PARTITION)
        places[: self.partitions] = rng.permutation(self.partitions)
        groups = places.reshape(self.group_size, -1).T.copy()

        def regrouped(shares: np.ndarray) -> np.ndarray:
            return rng.permuted(shares.reshape(self.workers, -1), axis=1).reshape(shares.shape)

        for _ in range(epoch + 1):
            before = regrouped(groups[pairs[-1]])
            after = before.copy()
            for place, shift in enumerate(rng.integers(1, self.workers, self.group_size)):
                after[:, 1, place] = np.roll(before[:, 1, place], shift)
            groups[pairs[0]] = regrouped(after)
        return Assignment(before, after, groups[pairs])

    def subrounds(self, assignment: Assignment) -> Iterator[Subround]:
        pairs = pair_groups(self.workers)
        for number, shares in enumerate(assignment.rounds):
            if self.in_memory and number:
                moves = pairs[number] != pairs[number - 1]
                yield from self._passing(assignment.rounds[number - 1], shares, moves)
            elif self.in_memory:
                moves = np.tile([False, True], (self.workers, 1))
                yield from self._passing(assignment.before, assignment.after, moves)
            yield from self._buffering(shares.reshape(self.workers, -1))

    def _passing(
        self, before: np.ndarray, after: np.ndarray, moves: np.ndarray
    ) -> Iterator[Subround]:
        """In each sub-round every rank trades one partition, and trains among the others."""
        shares, trains, by_rank = before, self.overlaps, (self.workers, -1)
        for place in range(self.group_size):
            shares, held = shares.copy(), shares.copy()
            upcoming = shares[moves, place] = after[moves, place]
            held[moves, place] = NO_PARTITION
            yield Subround(shares.reshape(by_rank), held.reshape(by_rank), upcoming, trains)

    def _buffering(self, shares: np.ndarray) -> Iterator[Subround]:
        for step, state in enumerate(self.states):
            upcoming = np.full(self.workers, NO_PARTITION)
            if step + 1 < len(self.states):
                upcoming = shares[:, np.setdiff1d(self.states[step + 1], state)[0]]
            yield Subround(shares, shares[:, state], upcoming, trains=True)

    def co_residence(self, assignment: Assignment) -> np.ndarray:
        """How many sub-rounds share each bucket's edges, padded as by `padded`."""
        counts = padded(np.zeros_like(self.bucket_sizes))
        for subround in self.subrounds(assignment):
            counts[buckets_of(subround.held)] += subround.trains
        return np.maximum(counts, 1)

    def idle_share(self, assignment: Assignment) -> float:
        """The share of the ranks' time that goes to waiting for the one with the most edges."""
        edges = padded(self.bucket_sizes) / self.co_residence(assignment)
        longest = sum(
            edges[buckets_of(subround.held)].sum(axis=(1, 2)).max()
            for subround in self.subrounds(assignment)
            if subround.trains
        )
        return max(0.0, float(1 - self.bucket_sizes.sum() / (self.workers * longest)))


def padded(buckets: np.ndarray) -> np.ndarray:
    """The buckets with a last row and column of zeros, which NO_PARTITION indexes."""
    return np.pad(buckets, (0, 1))


def buckets_of(held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An index of each rank's buckets."""
    return held[:, :, None], held[:, None, :]
