"""A rank's buffer, whose partitions come from other ranks and go on to others."""

from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.layout import RESIDENT, Shard
from stages.core.planning.budget import BufferPlan
from stages.core.planning.rounds import NO_PARTITION
from stages.core.runtime.memory import block_rows, blocks
from stages.core.runtime.mpi.group import ProcessGroup
from stages.families.table.epoch_plan import Piece
from stages.families.table.hubs import Hubs
from stages.families.table.ranks.checkpoints import SharedCheckpoints
from stages.families.table.state.buffer import Buffer
from stages.families.table.state.shards import Learned


class RankBuffer(Buffer):
    """All ranks call `enter`, `flush` and `take` together.

    If a share fits, rows go over the wire. Otherwise most are on disk when a round ends, so all
    change hands there.
    """

    def __init__(
        self,
        plan: BufferPlan,
        graph: Graph,
        hubs: Hubs,
        checkpoints: SharedCheckpoints,
        disk: ThreadPoolExecutor,
        group: ProcessGroup,
    ) -> None:
        super().__init__(plan, graph, hubs, checkpoints.files, disk)
        self._checkpoints, self._group = checkpoints, group
        self._share_fits = plan.buffer == plan.share
        self._shares: np.ndarray | None = None
        self._trades: set[Future[int]] = set()

    def enter(self, piece: Piece) -> None:
        before, self._shares = self._shares, piece.shares
        assert self._shares is not None
        if before is not None and not np.array_equal(before, self._shares):
            if self._share_fits:
                self._start_trade(before, self._shares)
            else:
                self.flush()
        super().enter(piece)

    def flush(self) -> None:
        if self._share_fits:
            # A partition that has just come from another rank is newer than its files.
            self._changed.update(self._arrivals)
            for partition in list(self._arrivals):
                self._await_arrival(partition)
        if not self._group.leads:
            self._changed.discard(RESIDENT)
        super().flush()
        self._checkpoints.share_files()

    def take(self, nodes: np.ndarray) -> np.ndarray:
        """Each rank sends its own share's vectors to all, and rank 0 those of resident types."""
        group, partitions = self._group, self.layout.partition_of(nodes)
        assert self._shares is not None
        owned = [np.isin(partitions, share[share != NO_PARTITION]) for share in self._shares]
        owned[0] |= partitions == RESIDENT
        own = super().take(nodes[owned[group.rank]])
        out = np.empty((len(nodes), own.shape[1]), np.float32)
        theirs = [(peer, out[owned[peer]]) for peer in group.others]
        group.transfer([(peer, own) for peer in group.others], theirs)
        for rank, rows in [(group.rank, own), *theirs]:
            out[owned[rank]] = rows
        return out

    def residents(self) -> Learned:
        """The newest rows of resident types and hubs. Call `residents_changed` after a change."""
        self._fetch(RESIDENT)
        first = len(self.vectors) - self.layout.resident_rows - len(self.hubs.nodes)
        return self.vectors[first:], self.state[first:]

    def residents_changed(self) -> None:
        self._send_to_device(RESIDENT)

    def _start_trade(self, before: np.ndarray, after: np.ndarray) -> None:
        """One partition leaves its slot for another rank, and one arrives in its place."""
        rank = self._group.rank
        leaving, to = _moved(before[rank], after, rank)
        arriving, source = _moved(after[rank], before, rank)
        if leaving is None and arriving is None:
            return
        if leaving is not None:
            self._fetch(leaving)
            self._changed.discard(leaving)
        slot = self._free.popleft() if leaving is None else self._slots.pop(leaving)
        shards = []
        if arriving is None:
            self._free.append(slot)
        else:
            self._slots[arriving] = slot
            shards = [(shard, self.rows_of(shard)) for shard in self.layout.shards(arriving)]
        trade = self._disk.submit(partial(self._trade, slot, to, source, shards))
        self._pending.append(trade)
        self._trades.add(trade)
        if arriving is not None:
            self._arrivals[arriving] = trade
        if to is not None:
            self.counts["bytes_sent"] += sum(each.nbytes for each in self._floats_of(slot))

    def _trade(
        self, slot: int, to: int | None, source: int | None, arriving: list[tuple[Shard, slice]]
    ) -> int:
        """Exchange a slot's rows in blocks, which takes no second slot and no disk."""
        for floats in self._floats_of(slot):
            for start, stop in blocks(0, len(floats), block_rows(floats.itemsize)):
                block = floats[start:stop]
                self._group.transfer_in_background(
                    [] if to is None else [(to, block.copy())],
                    [] if source is None else [(source, block)],
                )
        for shard, rows in arriving:
            self._read_degrees(shard, rows)
        return 0

    def _floats_of(self, slot: int) -> list[np.ndarray]:
        size = self.layout.partition_rows
        return [
            each[slot * size : (slot + 1) * size].ravel() for each in (self.vectors, self.state)
        ]

    def _finish(self, move: Future[int]) -> None:
        if move in self._trades:
            self._trades.remove(move)
            with self.waiting("network_wait_seconds"):
                self._group.wait_for(move)
        super()._finish(move)


def _moved(share: np.ndarray, shares: np.ndarray, rank: int) -> tuple[int | None, int | None]:
    """The partition of `share` that another rank has in `shares`, and that rank."""
    for partition in np.setdiff1d(share, [*shares[rank], NO_PARTITION]):
        return int(partition), int(np.argwhere(shares == partition)[0, 0])
    return None, None
