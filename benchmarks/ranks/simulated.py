"""Ranks as threads of one process, with queues in place of MPI. All else is the real code."""

from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Event
from typing import Any

import numpy as np

from stages.core.runtime.job import Job, Progress, Summary
from stages.core.runtime.message import Message
from stages.core.runtime.mpi.group import Dismissed, ProcessGroup
from stages.core.runtime.mpi.wire import Parcels
from stages.core.runtime.threads import open_team
from stages.train_embeddings.stage import make_options, train_embeddings

Queues = dict[tuple[int, int, str], SimpleQueue[np.ndarray]]


class SimulatedGroup(ProcessGroup):
    def __init__(self, rank: int, size: int, queues: Queues, ended: Event) -> None:
        super().__init__()
        self.rank, self.size, self._queues, self._abandoned = rank, size, queues, ended

    def send(self, peers: list[int], message: Message) -> None:
        for peer in peers:
            self._queues[self.rank, peer, "messages"].put(message.pack())

    def receive(self, peer: int) -> Message:
        return Message.unpack(self._next(peer, "messages"))

    def transfer(self, sends: Parcels, receives: Parcels, lane: str = "arrays") -> None:
        for peer, array in sends:
            self._queues[self.rank, peer, lane].put(array.copy())
        for peer, array in receives:
            array[:] = self._next(peer, lane)

    def transfer_in_background(self, sends: Parcels, receives: Parcels) -> None:
        self.transfer(sends, receives, "background")

    def _next(self, peer: int, lane: str) -> np.ndarray:
        while True:
            with suppress(Empty):
                return self._queues[peer, self.rank, lane].get(timeout=0.2)
            if self._abandoned.is_set():
                raise Dismissed


def simulate(workers: int, work: Callable[[ProcessGroup], Summary]) -> Summary:
    """Rank 0's result, or the failure of the first rank that had one."""
    queues: Queues = defaultdict(SimpleQueue)
    ended = Event()

    def run(group: ProcessGroup) -> Summary:
        with group.abandoning():
            summary = work(group)
        if group.leads:
            ended.set()
        return summary

    # Libraries' limits are for the whole process, so no rank's own team may undo them.
    with open_team(1), ThreadPoolExecutor(workers) as pool:
        groups = [SimulatedGroup(rank, workers, queues, ended) for rank in range(workers)]
        ranks = [pool.submit(run, group) for group in groups]
    for rank in ranks:
        with suppress(Dismissed):
            rank.result()
    return ranks[0].result()


def train_simulated(
    graph: Path, out: Path, workers: int, job: Job | None = None, **flags: Any
) -> Summary:
    options = make_options(flags)
    first = job or Job(threads=1)

    def work(group: ProcessGroup) -> Summary:
        own = first if group.leads else replace(first, progress=Progress())
        return train_embeddings(graph, out, options, own, group)

    return simulate(workers, work)
