"""Calls run side by side, and a fork waits for them: no thread of the child would end them."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Calls:
    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(
            before=self._before_fork, after_in_parent=self._after_fork, after_in_child=self._reset
        )

    def _reset(self) -> None:
        self._changed = threading.Condition()
        # A thread for each call in hand, and the forks that wait for those.
        self._threads: list[int] = []
        self._forks = 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        thread, changed, threads = threading.get_ident(), self._changed, self._threads
        with changed:
            # A caller's generator may call again from within a call.
            while self._forks and thread not in threads:
                changed.wait()
            threads.append(thread)
        try:
            yield
        finally:
            with changed:
                threads.remove(thread)
                changed.notify_all()

    def _before_fork(self) -> None:
        # The lock stays held, so that no waiting thread has it when the process is copied.
        self._changed.acquire()
        self._forks += 1
        self._changed.wait_for(lambda: set(self._threads) <= {threading.get_ident()})

    def _after_fork(self) -> None:
        self._forks -= 1
        self._changed.notify_all()
        self._changed.release()


in_call = _Calls()
