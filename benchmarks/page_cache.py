"""Keep the page cache out of a measurement, and measure the disk without it."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

_SWEEP_SECONDS = 0.5


def evict(path: Path) -> None:
    """Only clean pages can be dropped, so the file goes to the disk first."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        os.fdatasync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextmanager
def kept_out_of_cache(*folders: Path) -> Iterator[None]:
    """Evict the folders' files twice a second, so that a partition read back comes from disk."""
    stop = threading.Event()

    def sweep() -> None:
        while not stop.wait(_SWEEP_SECONDS):
            for folder in folders:
                for parent, _, names in os.walk(folder):
                    for name in names:
                        evict(Path(parent, name))

    thread = threading.Thread(target=sweep)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def disk_rates(folder: Path, blocks: int = 32) -> dict[str, float]:
    """Sequential MB a second over 2 GiB: a synced write, and a read that misses the cache."""
    path, block = folder / "disk-rate", bytearray(np.random.default_rng(0).bytes(64 << 20))
    megabytes = blocks * len(block) / 1e6
    started = time.perf_counter()
    with path.open("wb") as file:
        for _ in range(blocks):
            file.write(block)
    evict(path)
    written = time.perf_counter()
    with path.open("rb", buffering=0) as raw:
        while raw.readinto(block):
            pass
    read = time.perf_counter()
    path.unlink()
    return {
        "write_mb_s": megabytes / (written - started),
        "read_mb_s": megabytes / (read - written),
    }
