"""How `--memory` is shared out: the size of a scan's blocks, and of the parts of a large job."""

from collections.abc import Iterator

from stages.core.runtime.machine import machine_memory

# Larger blocks are no quicker, and smaller ones cost more calls than work.
BLOCK_BYTES = 4 << 20
# A chain of numpy's operations on so many numbers stays within the CPU's cache.
CACHED_ROWS = 1 << 15
# Below this a job would make many more passes, to save less than the process itself takes.
LEAST_MEMORY = 64 << 20
_BLOCKS_IN_MEMORY = 64


def block_rows(row_bytes: int, memory: int | None = None) -> int:
    """The rows that a scan takes at a time. Under a small `memory` it takes fewer."""
    size = BLOCK_BYTES if memory is None else min(BLOCK_BYTES, memory // _BLOCKS_IN_MEMORY)
    return max(1, size // row_bytes)


def blocks(start: int, stop: int, rows: int) -> Iterator[tuple[int, int]]:
    """A range as consecutive (start, stop) pairs of at most `rows`."""
    return ((low, min(low + rows, stop)) for low in range(start, stop, rows))


def part_rows(row_bytes: int, memory: int) -> int:
    """The rows that a part of a job may hold at once, where each part costs a pass."""
    return max(1, max(memory, LEAST_MEMORY) // row_bytes)


def working_memory(memory: int) -> int:
    """The share of the budget for edges and scratch arrays, beside a job's table of vectors."""
    return memory // 16


def rank_memory(flag: int | None, ranks_on_host: int, *, flag_is_for_host: bool) -> int:
    """One rank's budget, given `--memory` or None. The ranks of a host divide the default."""
    if flag and not flag_is_for_host:
        return flag
    return (flag or machine_memory()) // ranks_on_host
