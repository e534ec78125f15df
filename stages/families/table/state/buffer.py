"""The partition buffer: the node rows that are in memory, and their trips to and from disk."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import accumulate
from typing import Protocol

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.layout import RESIDENT, Shard
from stages.core.planning.budget import BufferPlan
from stages.core.runtime.arrays import between, find
from stages.families.table.epoch_plan import Piece
from stages.families.table.hubs import Hubs
from stages.families.table.state.shards import ShardFiles


class Mirror(Protocol):
    """A copy of the buffer on a device, which training changes in place of the host's."""

    def arrived(self, rows: slice) -> None: ...

    def leaving(self, rows: slice) -> None: ...


class Buffer:
    """One thread does all reads and writes in order, so a slot is written out before its reuse.

    The resident types and then the hubs lie after the slots, as one more partition that never
    leaves. A hub's unused row in a slot has a degree below 0.
    """

    def __init__(
        self,
        plan: BufferPlan,
        graph: Graph,
        hubs: Hubs,
        files: ShardFiles,
        disk: ThreadPoolExecutor,
    ) -> None:
        self.layout, self.hubs = plan.layout, hubs
        self._graph, self._files, self._disk = graph, files, disk
        rows = plan.rows
        self.vectors = np.empty((rows, plan.dim), np.float32)
        self.state = np.empty((rows, plan.accumulators), np.float32)
        self.degrees = np.empty(rows, np.float32)
        self.mirror: Mirror | None = None
        # Seconds and bytes that the run's record has yet to add, under its names for them.
        self.counts: defaultdict[str, float] = defaultdict(int)
        self._free = deque(range(plan.slots))
        self._resident_slot = plan.slots
        self._offsets = {hubs.shard.type: self.layout.resident_rows}
        for types in (self.layout.partitioned, self.layout.resident):
            starts = accumulate(map(self.layout.shard_rows, types), initial=0)
            self._offsets.update(zip(types, starts, strict=False))
        self._slots: dict[int, int] = {}
        self._arrivals: dict[int, Future[int]] = {}
        self._pending: deque[Future[int]] = deque()
        self._changed: set[int] = set()

    def enter(self, piece: Piece) -> None:
        """Hold a piece's partitions for training, and fetch its upcoming one meanwhile."""
        wanted = self.request(piece)
        for partition in wanted:
            self._await_arrival(partition)
        self._changed.update(wanted)

    def request(self, piece: Piece) -> list[int]:
        """Start the reads and writes for a piece. Returns the partitions that it trains."""
        wanted, upcoming = piece.residents.tolist(), piece.upcoming
        wanted += [RESIDENT] if self._shards(RESIDENT) else []
        for partition in sorted(set(self._slots) - {*wanted, upcoming}):
            self._write_back(partition)
            self._free.append(self._slots.pop(partition))
        for partition in wanted if upcoming is None else [*wanted, upcoming]:
            if partition not in self._slots:
                is_resident = partition == RESIDENT
                self._slots[partition] = (
                    self._resident_slot if is_resident else self._free.popleft()
                )
                self._arrivals[partition] = self._submit(self._read, partition)
        return wanted

    def flush(self) -> None:
        """Bring the files up to date with the buffer. Call `enter` before training on."""
        for partition in sorted(self._changed):
            self._write_back(partition)
        if self._pending:
            self._finish_through(self._pending[-1])

    def take(self, nodes: np.ndarray) -> np.ndarray:
        """The newest vectors of any nodes. On a device, call `fetch_from_device` first."""
        out = np.empty((len(nodes), self.vectors.shape[1]), np.float32)
        if self._pending:
            self._finish_through(self._pending[-1])
        for shard in self.layout.all_shards:
            if len(own := np.flatnonzero((nodes >= shard.start) & (nodes < shard.stop))):
                rows = nodes[own] - shard.start
                if self._partition_of(shard) in self._slots:
                    out[own] = self.vectors[self.rows_of(shard)][rows]
                else:
                    out[own] = self._files.take(shard, rows)
        if len(self.hubs.nodes):
            places, is_hub = find(self.hubs.nodes, nodes)
            out[is_hub] = self.vectors[self.rows_of(self.hubs.shard)][places[is_hub]]
        return out

    def fetch_from_device(self) -> None:
        for partition in self._changed:
            self._fetch(partition)

    @contextmanager
    def waiting(self, count: str = "io_wait_seconds") -> Iterator[None]:
        """Add the block's time to one of `counts`."""
        started = time.monotonic()
        yield
        self.counts[count] += time.monotonic() - started

    def rows_of(self, shard: Shard) -> slice:
        """A slot holds each type of its partition at a fixed place."""
        slot = self._slots[self._partition_of(shard)]
        start = slot * self.layout.partition_rows + self._offsets[shard.type]
        return slice(start, start + shard.size)

    def _partition_of(self, shard: Shard) -> int:
        return shard.partition if shard.type in self.layout.partitioned else RESIDENT

    def _shards(self, partition: int) -> list[Shard]:
        has_hubs = partition == RESIDENT and len(self.hubs.nodes) > 0
        return self.layout.shards(partition) + [self.hubs.shard] * has_hubs

    def _await_arrival(self, partition: int) -> None:
        if arrival := self._arrivals.pop(partition, None):
            self._finish_through(arrival)
            self._send_to_device(partition)

    def _send_to_device(self, partition: int) -> None:
        if self.mirror:
            for shard in self._shards(partition):
                self.mirror.arrived(self.rows_of(shard))

    def _write_back(self, partition: int) -> None:
        if partition in self._changed:
            self._changed.remove(partition)
            self._fetch(partition)
            self._submit(self._write, partition)

    def _fetch(self, partition: int) -> None:
        if self.mirror:
            for shard in self._shards(partition):
                self.mirror.leaving(self.rows_of(shard))

    def _submit(self, move: Callable[[Shard, slice], int], partition: int) -> Future[int]:
        shards = [(shard, self.rows_of(shard)) for shard in self._shards(partition)]
        self._pending.append(self._disk.submit(lambda: sum(move(*each) for each in shards)))
        return self._pending[-1]

    def _finish_through(self, last: Future[int]) -> None:
        """Wait for `last`. A failure of any earlier write surfaces here, before rows are used."""
        while last in self._pending:
            self._finish(self._pending.popleft())

    def _finish(self, move: Future[int]) -> None:
        with self.waiting():
            self.counts["bytes_moved"] += move.result()

    def _read_degrees(self, shard: Shard, rows: slice) -> None:
        degrees, hubs = self.degrees[rows], self.hubs.nodes
        degrees[:] = self._graph.degrees(shard.start, shard.stop)
        degrees[hubs[between(hubs, shard.start, shard.stop)] - shard.start] = -1

    def _read_hub_degrees(self, rows: slice) -> None:
        for shard in self.layout.all_shards:
            places = between(self.hubs.nodes, shard.start, shard.stop)
            degrees = self._graph.degrees(shard.start, shard.stop)
            self.degrees[rows][places] = degrees[self.hubs.nodes[places] - shard.start]

    def _read(self, shard: Shard, rows: slice) -> int:
        if shard == self.hubs.shard:
            self._read_hub_degrees(rows)
        else:
            self._read_degrees(shard, rows)
        return self._files.read(shard, self.vectors[rows], self.state[rows])

    def _write(self, shard: Shard, rows: slice) -> int:
        self._files.write(shard, [(self.vectors[rows], self.state[rows])])
        return self.vectors[rows].nbytes + self.state[rows].nbytes
