"""The ranks of one job. Rank 0 leads: it holds the output, and speaks for all."""

import os
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from stages.core.runtime.errors import GembError, with_exit_code
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.memory import rank_memory
from stages.core.runtime.message import Message
from stages.core.runtime.mpi.wire import Parcels, Wire
from stages.core.runtime.share import Share

_EAGER_SECONDS = 2e-4
_SLOW_LINK_BYTES_A_SECOND = 2e8
_SLOWEST_LINK_BYTES_A_SECOND = 1e7
_FLUSH_SECONDS = 2.0
_CHECK_SECONDS = 0.02
_BACKGROUND_PAUSE_SECONDS = 5e-4


class Dismissed(Exception):
    """Rank 0 has ended the job, and tells the user how."""


class Backoff:
    """Pauses between polls, which grow with the wait, since ranks often outnumber cores."""

    def __init__(self, wire: Wire | None, sleep: Callable[[float], object] = time.sleep) -> None:
        self._wire, self._sleep = wire, sleep
        self._since = self._quiet_at = time.monotonic()

    @property
    def waited(self) -> float:
        return time.monotonic() - self._since

    def pause(self) -> None:
        now, waited = time.monotonic(), self.waited
        # A long message moves only while both of its ends poll.
        moving = self._wire.bytes_in_flight / _SLOW_LINK_BYTES_A_SECOND if self._wire else 0
        if not moving:
            self._quiet_at = now
        if self._wire and (waited < _EAGER_SECONDS or now - self._quiet_at < moving):
            os.sched_yield()
        else:
            self._sleep(min(waited / 8, 0.001 if waited < 1 else 0.01) if self._wire else 1.0)


class Launch(NamedTuple):
    """Ranks that are yet to start, which a finished run does without."""

    size: int
    start: Callable[[], Summary]


class ProcessGroup:
    """The ranks of a job. With no wire, this process is the only one."""

    def __init__(self, wire: Wire | None = None) -> None:
        self.wire = wire
        self.rank, self.size = (wire.rank, wire.size) if wire else (0, 1)
        self._inbox: defaultdict[int, deque[Message]] = defaultdict(deque)
        self._dismissal: dict[str, Any] | None = None
        self._abandoned = threading.Event()

    @property
    def leads(self) -> bool:
        return self.rank == 0

    @property
    def others(self) -> list[int]:
        return [rank for rank in range(self.size) if rank != self.rank]

    @property
    def share(self) -> Share:
        return Share(self.rank, self.size)

    @property
    def on_this_host(self) -> int:
        return self.wire.on_this_host if self.wire else 1

    @property
    def local_rank(self) -> int:
        return self.wire.local_rank if self.wire else 0

    @property
    def lost(self) -> dict[int, str]:
        """What became of each rank that is gone."""
        return dict(self.wire.lost) if self.wire else {}

    @property
    def bytes_moved(self) -> int:
        return self.wire.bytes_moved if self.wire else 0

    def send(self, peers: list[int], message: Message) -> None:
        if self.wire and peers:
            packed = message.pack()
            for peer in peers:
                self.wire.send(peer, packed)

    def poll(self) -> None:
        """Take in what has arrived. Raises if another rank has failed, or has ended the job."""
        for peer, packed in self.wire.poll() if self.wire else []:
            message = Message.unpack(packed)
            if "failure" in message.fields:
                raise with_exit_code(*message.fields["failure"])
            if "dismissal" in message.fields:
                self._dismissal = message.fields["dismissal"]
                raise Dismissed
            self._inbox[peer].append(message)

    def take(self, peer: int) -> Message | None:
        return self._inbox[peer].popleft() if self._inbox[peer] else None

    def check(self) -> None:
        """Raise if a rank is lost, for work that needs them all."""
        self.poll()
        # A rank that loses a neighbour waits for rank 0, which will tell the user.
        lost = {rank: fate for rank, fate in self.lost.items() if self.leads or rank == 0}
        if lost:
            rank = min(lost)
            raise GembError(f"rank {rank} {lost[rank]}: run the same command again to go on")

    def _check_progress(self, wire: Wire, awaited_bytes: int) -> None:
        """Only rank 0 hears every rank, so a link between two others shows as a halt of all."""
        if wire.all_have_waited > wire.timeout + awaited_bytes / _SLOWEST_LINK_BYTES_A_SECOND:
            wire.is_deadlocked = True
            raise GembError(
                f"all ranks have waited for each other for {wire.timeout:g} s, so a link between "
                "two is broken: check the network, and run the same command again to go on"
            )

    def waiting(self) -> AbstractContextManager[None]:
        """In this block the rank does nothing until another acts."""
        return self.wire.waiting() if self.wire else nullcontext()

    def receive(self, peer: int) -> Message:
        backoff = Backoff(self.wire)
        with self.waiting():
            while (message := self.take(peer)) is None:
                self.check()
                if self.wire and not self._inbox[peer]:
                    self._check_progress(self.wire, self.wire.bytes_in_flight)
                    backoff.pause()
        return message

    def gather(self, message: Message) -> list[Message]:
        """Rank 0 gets every rank's message, and the others none."""
        if self.leads:
            return [message, *map(self.receive, range(1, self.size))]
        self.send([0], message)
        return []

    def broadcast(self, message: Message) -> Message:
        """All get rank 0's message."""
        if not self.leads:
            return self.receive(0)
        self.send(list(range(1, self.size)), message)
        return message

    def all_gather(self, value: Any) -> list[Any]:
        """All get every rank's JSON value."""
        values = [each.fields["value"] for each in self.gather(Message({"value": value}))]
        return self.broadcast(Message({"values": values})).fields["values"]

    def with_least_memory(self, job: Job) -> Job:
        """`job` with the least memory that any rank has, so that all can follow one plan."""
        own = rank_memory(job.memory_flag, self.on_this_host, flag_is_for_host=False)
        return replace(job, memory_flag=min(self.all_gather(own)))

    def exchange(self, peers: list[int], own: np.ndarray, theirs: np.ndarray) -> None:
        if self.wire:
            self._finish(self.wire, self.wire.start_exchange(peers, own, theirs), own.nbytes)

    def transfer(self, sends: Parcels, receives: Parcels) -> None:
        """Arrays go straight from rank to rank. The receiver must know their sizes."""
        if self.wire and (parcels := sends + receives):
            largest = max(array.nbytes for _, array in parcels)
            self._finish(self.wire, self.wire.start_transfer(sends, receives), largest)

    def transfer_in_background(self, sends: Parcels, receives: Parcels) -> None:
        """Transfer on a second thread. Only the first hears of faults, through `wait_for`."""
        assert self.wire
        requests = self.wire.start_transfer(sends, receives, background=True)
        while not self.wire.finished(requests):
            if self._abandoned.wait(_BACKGROUND_PAUSE_SECONDS):
                raise Dismissed
        self.wire.note_progress()

    def wait_for(self, background: Future[Any]) -> None:
        with self.waiting():
            while wait([background], _CHECK_SECONDS).not_done:
                self.check()
                if self.wire:
                    self._check_progress(self.wire, 0)

    @contextmanager
    def abandoning(self) -> Iterator[None]:
        """A failure in this block ends the transfers in the background, which might never end."""
        try:
            yield
        except BaseException:
            self._abandoned.set()
            raise

    def sum(self, own: np.ndarray, total: np.ndarray) -> None:
        if self.wire:
            self._finish(self.wire, self.wire.start_sum(own, total), own.nbytes)
        else:
            total[:] = own

    def _finish(self, wire: Wire, requests: list[Any], array_bytes: int) -> None:
        backoff, eager = Backoff(wire), _EAGER_SECONDS + array_bytes / _SLOW_LINK_BYTES_A_SECOND
        with wire.waiting():
            while not wire.finished(requests):
                if backoff.waited < eager:
                    os.sched_yield()
                    continue
                if backoff.waited > _CHECK_SECONDS:
                    self.check()
                    self._check_progress(wire, array_bytes * len(requests))
                backoff.pause()

    def follow_to_the_end(self, failure: GembError | None = None) -> NoReturn:
        """The last act of a rank other than 0. It raises `Dismissed`, unless rank 0 is gone."""
        if failure:
            self.send([0], Message({"failure": [str(failure), failure.exit_code]}))
        while True:
            self.receive(0)

    def leave(self, exit_code: int) -> None:
        """Call as the process ends, once the result is shown: a launcher may then kill it."""
        if not (wire := self.wire):
            return
        if self.leads:
            self._dismissal = {"all_there": not self.lost and not wire.is_deadlocked}
            self.send(wire.peers, Message({"dismissal": self._dismissal}))
            backoff = Backoff(wire)
            while wire.bytes_in_flight and backoff.waited < _FLUSH_SECONDS:
                with suppress(GembError):
                    self.poll()
                backoff.pause()
        wire.close(bool(self._dismissal and self._dismissal["all_there"]), exit_code)


ALONE = ProcessGroup()
