"""Which edges a rank trains in each sub-round."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from stages.core.graph.graph import share_of_slices
from stages.core.planning.rounds import NO_PARTITION, Rounds, padded
from stages.families.table.epoch_plan import EpochPlan, Piece, StateShares
from stages.families.table.streams import Stream


@dataclass(frozen=True)
class RankPlan(EpochPlan):
    """`states` is the schedule over a share. All ranks have as many pieces, numbered across
    the ranks.

    A piece has no slice at all where the ranks only pass partitions on.
    """

    workers: int
    rank: int

    def of_all_ranks(self) -> list[EpochPlan]:
        return [replace(self, rank=rank) for rank in range(self.workers)]

    def pieces(self, epoch: int) -> Iterator[Piece]:
        rounds = Rounds(self.bucket_sizes, self.workers, self.states)
        assignment = rounds.assign(epoch, self.seed)
        rng = np.random.default_rng([self.seed, Stream.BUCKET_SHARES, epoch])
        buckets = padded(self.bucket_starts), padded(self.bucket_sizes)
        visits = self.workers * sum(each.trains for each in rounds.subrounds(assignment))
        holders = rounds.co_residence(assignment)
        shares = StateShares(buckets, holders, visits, self.has_hubs, rng, self.workers)
        number = self.rank
        for subround in rounds.subrounds(assignment):
            held = np.sort(subround.held) if subround.trains else subround.held[:, :0]
            most, (starts, sizes, kinds) = shares.take(held, self.rank)
            own = np.setdiff1d(subround.held[self.rank], NO_PARTITION)
            second_group = np.isin(
                range(rounds.partitions), subround.shares[self.rank, rounds.group_size :]
            )
            upcoming = int(subround.upcoming[self.rank])
            parts = max(1, -(-most // self.piece_edges))
            for part in rng.permutation(parts):
                slices = share_of_slices(starts, sizes, part, parts)
                fetched = None if upcoming == NO_PARTITION else upcoming
                groups = subround.shares, second_group
                yield Piece(epoch, number, own, fetched, *slices, kinds, *groups)
                number += self.workers
