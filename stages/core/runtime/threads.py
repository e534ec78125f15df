"""The one place that hands out `--threads`. Libraries run single-threaded on our threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import pyarrow as pa
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
# numpy's OpenBLAS has buffers for 128 callers at once, and a stage has a few threads besides.
_MOST_BLAS_CALLERS = 120


class Team:
    def __init__(self, pool: ThreadPoolExecutor, size: int) -> None:
        self._pool = pool
        self.size = size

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


@contextmanager
def open_team(threads: int) -> Iterator[Team]:
    threads, before = min(threads, _MOST_BLAS_CALLERS), pa.cpu_count()
    pa.set_cpu_count(threads)
    try:
        with ThreadpoolController().limit(limits=1), open_pool(threads) as pool:
            yield Team(pool, threads)
    finally:
        pa.set_cpu_count(before)
