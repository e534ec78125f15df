"""The one place that hands out `--threads`. Libraries run single-threaded on our threads."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import pyarrow as pa
from threadpoolctl import LibController, ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
# numpy's OpenBLAS has buffers for 128 callers at once, and a stage has a few threads besides.
_MOST_BLAS_CALLERS = 120


class Team:
    def __init__(self, pool: ThreadPoolExecutor, size: int) -> None:
        self._pool = pool
        self.size = size

    @property
    def alone(self) -> "Team":
        """For work inside a task, whose `run` then takes no other thread."""
        return Team(self._pool, 1)

    def run(self, task: Callable[[int], None], count: int) -> None:
        """Call `task(0..count-1)`. The caller takes a share, which saves waking a thread."""
        members = min(self.size, count)

        def share(member: int) -> None:
            for index in range(member, count, members):
                task(index)

        others = [self._pool.submit(partial(share, member)) for member in range(1, members)]
        if members:
            share(0)
        for future in others:
            future.result()

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Results in order, with no more items in flight than there are threads."""
        return in_order(self._pool, function, items, self.size)


def in_order(
    pool: ThreadPoolExecutor, function: Callable[[Item], Result], items: Iterable[Item], most: int
) -> Iterator[Result]:
    """Map as `pool.map` does, but with at most `most` items in flight."""
    flight: deque[Future[Result]] = deque()
    for item in items:
        flight.append(pool.submit(function, item))
        if len(flight) >= most:
            yield flight.popleft().result()
    while flight:
        yield flight.popleft().result()


def open_pool(threads: int) -> ThreadPoolExecutor:
    """A pool for use inside `open_team`. Each thread sets MKL's and OpenMP's limits anew."""
    libraries = ThreadpoolController().lib_controllers

    def limit_libraries() -> None:
        for library in libraries:
            library.set_num_threads(1)

    return ThreadPoolExecutor(threads, "gemb", limit_libraries)


class _Limits:
    """The libraries' limits. Teams may overlap, so the last to close restores the process's."""

    def __init__(self) -> None:
        self._lock, self._teams = threading.Lock(), 0
        self._restorers: dict[str, Callable[[], None]] = {}

    @contextmanager
    def lowered(self, threads: int) -> Iterator[None]:
        libraries = ThreadpoolController().lib_controllers
        own: dict[str, Callable[[], None]] = {}
        with self._lock:
            self._teams += 1
            self._restorers.setdefault("arrow", partial(pa.set_cpu_count, pa.cpu_count()))
            pa.set_cpu_count(threads)
            for each in libraries:
                restorers = own if _is_for_each_thread(each) else self._restorers
                restorers.setdefault(each.filepath, partial(each.set_num_threads, each.num_threads))
            for each in libraries:
                each.set_num_threads(1)
        try:
            yield
        finally:
            with self._lock:
                self._teams -= 1
                if not self._teams:
                    own, self._restorers = own | self._restorers, {}
                for restore in own.values():
                    restore()


def _is_for_each_thread(library: LibController) -> bool:
    layer = getattr(library, "threading_layer", None)
    return library.internal_api in ("openmp", "mkl") or layer == "openmp"


_LIMITS = _Limits()


@contextmanager
def open_team(threads: int) -> Iterator[Team]:
    threads = min(threads, _MOST_BLAS_CALLERS)
    with _LIMITS.lowered(threads), open_pool(threads) as pool:
        yield Team(pool, threads)
