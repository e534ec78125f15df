"""Rank 0's view of the workers: who is busy, who has answered, and who is gone."""

import time
from concurrent import futures

from stages.core.runtime.job import Progress
from stages.core.runtime.message import Message
from stages.core.runtime.mpi.group import Backoff, ProcessGroup
from stages.optimize_qn.worker import Worker

# With no --deadline, a round waits this much longer than half of the ranks took, and this long.
_DEADLINE_FACTOR = 4
_SHORTEST_DEADLINE = 1.0


class WorkerPool:
    """Rank 0's own shard is served on a thread, so that it keeps listening meanwhile."""

    def __init__(
        self,
        group: ProcessGroup,
        own: Worker,
        thread: futures.ThreadPoolExecutor,
        progress: Progress,
    ) -> None:
        self._group, self._own, self._thread, self._progress = group, own, thread, progress
        self._own_answer: futures.Future[Message] | None = None
        self.live = set(range(group.size))
        self.busy: set[int] = set()
        self.late_answers = 0

    @property
    def idle(self) -> list[int]:
        return sorted(self.live - self.busy)

    def ask(self, ranks: list[int], request: Message) -> None:
        self.busy.update(ranks)
        self._group.send([rank for rank in ranks if rank], request)
        if 0 in ranks:
            self._own_answer = self._thread.submit(self._own.answer, request)

    def collect(self, until: float | None = None) -> dict[int, Message]:
        """Wait for one answer or more, for the loss of a rank, or `until` a time."""
        backoff, before = Backoff(self._group.wire, self._sleep), len(self.live)
        while not (answers := self._arrived()) and self.busy and len(self.live) == before:
            if until is not None and time.monotonic() >= until:
                break
            backoff.pause()
        return answers

    def round(
        self, request: Message, patient: bool = True, deadline: float | None = None
    ) -> dict[int, Message]:
        """The answers that come by the deadline, and at least one; if `patient`, all.

        An answer to an earlier request is dropped.
        """
        started, asked = time.monotonic(), set(self.idle)
        until = None if patient or deadline is None else started + deadline
        answers: dict[int, Message] = {}
        self.ask(sorted(asked), request)
        while (self.live if patient or not answers else asked & self.live) - set(answers):
            if answers and until is not None and time.monotonic() >= until:
                break
            for rank, answer in self.collect(until if answers else None).items():
                if rank in asked:
                    answers[rank] = answer
                    continue
                self.late_answers += 1
                asked.add(rank)
                self.ask([rank], request)
            if not patient and until is None and 2 * len(answers) >= len(asked):
                taken = time.monotonic() - started
                until = started + max(_SHORTEST_DEADLINE, _DEADLINE_FACTOR * taken)
        return dict(sorted(answers.items()))

    def _sleep(self, seconds: float) -> None:
        if self._own_answer:
            futures.wait([self._own_answer], seconds)
        else:
            time.sleep(seconds)

    def _arrived(self) -> dict[int, Message]:
        self._group.poll()
        answers = {rank: answer for rank in self.busy if (answer := self._group.take(rank))}
        if self._own_answer and self._own_answer.done():
            answers[0], self._own_answer = self._own_answer.result(), None
        for rank, fate in self._group.lost.items():
            if rank in self.live:
                self._progress.note(f"rank {rank} {fate}: going on without its shard")
                self.live.remove(rank)
        self.busy = self.busy & self.live - set(answers)
        return answers
