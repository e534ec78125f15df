"""Which edges a rank trains in each sub-round."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from stages.core.graph.graph import share_of_slices
from stages.core.planning.rounds import NO_PARTITION, Rounds, buckets_of, padded
from stages.families.table.epoch_plan import BucketShares, EpochPlan, Piece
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
        shares = BucketShares(*buckets, rounds.co_residence(assignment), rng, self.workers)
        number = self.rank
        for subround in rounds.subrounds(assignment):
            held = np.sort(subround.held) if subround.trains else subround.held[:, :0]
            starts, sizes = shares.take(buckets_of(held))
            own = np.setdiff1d(subround.held[self.rank], NO_PARTITION)
            second_group = np.isin(
                range(rounds.partitions), subround.shares[self.rank, rounds.group_size :]
            )
            upcoming = int(subround.upcoming[self.rank])
            parts = max(1, -(-int(sizes.sum(axis=(1, 2)).max()) // self.piece_edges))
            for part in rng.permutation(parts):
                slices = share_of_slices(starts[self.rank], sizes[self.rank], part, parts)
                fetched = None if upcoming == NO_PARTITION else upcoming
                yield Piece(epoch, number, own, fetched, *slices, subround.shares, second_group)
                number += self.workers
