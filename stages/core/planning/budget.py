"""How `--memory` becomes a count of partitions, a buffer and a kind of optimizer state."""

from collections.abc import Callable
from dataclasses import dataclass

from stages.core.graph.layout import Layout
from stages.core.graph.options import MAX_PARTITIONS
from stages.core.planning.rounds import share_size
from stages.core.planning.schedule import beta_swaps
from stages.core.runtime.errors import UnsuitedError
from stages.core.runtime.memory import working_memory
from stages.core.runtime.units import format_size

# More partitions mean more and smaller reads of edges, which a gain this slight does not repay.
_NEGLIGIBLE_GAIN = 0.02


def default_dim(nodes: int) -> int:
    return 200 if nodes <= 100_000 else 100


def adagrad_width(dim: int, per_element: bool) -> int:
    """Adagrad's floats for one row."""
    return dim if per_element else 1


@dataclass(frozen=True)
class BufferPlan:
    layout: Layout
    dim: int
    buffer: int
    per_element: bool
    workers: int = 1

    @property
    def share(self) -> int:
        """The partitions that a rank runs its buffer over."""
        return share_size(self.layout.partitions, self.workers)

    @property
    def slots(self) -> int:
        """One slot more than the buffer takes the write-back and then the prefetch."""
        return min(self.buffer + 1, self.share)

    @property
    def rows(self) -> int:
        return self.slots * self.layout.partition_rows + self.layout.resident_rows

    @property
    def accumulators(self) -> int:
        return adagrad_width(self.dim, self.per_element)

    @property
    def row_bytes(self) -> int:
        return 4 * (self.dim + self.accumulators)

    @property
    def memory(self) -> int:
        """The buffer also holds each node's degree."""
        return self.rows * (self.row_bytes + 4)

    @property
    def table_bytes(self) -> int:
        return self.layout.nodes * self.row_bytes

    def fits(self, memory: int) -> bool:
        return self.memory <= memory - working_memory(memory)

    def bytes_moved(self, swaps: int) -> int:
        """A swap writes one partition and reads another."""
        return 2 * swaps * self._partitioned_bytes // self.layout.partitions

    def swaps(self, states: int) -> int:
        """All ranks' swaps in an epoch. If shares do not fit, a round begins with empty buffers."""
        if self.workers == 1 or states == 1:
            return states - 1
        return self.workers * (2 * self.workers - 1) * (self.buffer + states - 1)

    @property
    def bytes_sent(self) -> int:
        """An epoch's traffic. Half of all rows move before each round: by wire, if shares fit."""
        if self.workers == 1 or self.buffer < self.share:
            return 0
        return (2 * self.workers - 1) * self._partitioned_bytes // 2

    @property
    def _partitioned_bytes(self) -> int:
        return (self.layout.nodes - self.layout.resident_rows) * self.row_bytes


def _largest_fit(
    layout: Layout, dim: int, memory: int, buffer: int | None, workers: int = 1
) -> BufferPlan | None:
    """An accumulator for each element learns faster, but is not worth one more swap."""
    whole = share_size(layout.partitions, workers)
    for size in [min(buffer, whole)] if buffer else range(whole, min(whole, 2) - 1, -1):
        for per_element in (True, False):
            if (plan := BufferPlan(layout, dim, size, per_element, workers)).fits(memory):
                return plan
    return None


def plan_buffer(
    layout: Layout, dim: int, memory: int, buffer: int | None = None, workers: int = 1
) -> BufferPlan:
    if plan := _largest_fit(layout, dim, memory, buffer, workers):
        return plan
    size = min(buffer or 2, share_size(layout.partitions, workers))
    smallest = BufferPlan(layout, dim, size, per_element=False, workers=workers)
    remedy = (
        "give `gemb order` a smaller --buffer, or none"
        if smallest.buffer > 2
        else f"run `gemb partition` again with this --memory and --dim {dim}"
    )
    raise UnsuitedError(
        f"a buffer of {smallest.buffer} of the {layout.partitions} partition(s) takes "
        f"{format_size(smallest.memory)} at --dim {dim}, too much for --memory "
        f"{format_size(memory)}: raise --memory, or {remedy}"
    )


def plan_partitions(
    sizes: tuple[int, ...],
    dim: int,
    memory: int,
    cut: Callable[[tuple[int, ...], int], Layout] = Layout,
) -> int:
    """The count of partitions with which an epoch moves the fewest bytes."""
    moved = {}
    for partitions in range(1, min(MAX_PARTITIONS, sum(sizes)) + 1):
        if plan := _largest_fit(cut(sizes, partitions), dim, memory, None):
            moved[partitions] = plan.bytes_moved(beta_swaps(partitions, plan.buffer))
            if moved[partitions] == 0:
                break
    if not moved:
        raise UnsuitedError(
            f"{sum(sizes)} nodes at --dim {dim} do not fit --memory {format_size(memory)}, even "
            f"in {MAX_PARTITIONS} partitions: raise --memory or lower --dim"
        )
    enough = min(moved.values()) * (1 + _NEGLIGIBLE_GAIN)
    return min(partitions for partitions, size in moved.items() if size <= enough)
