"""How `--memory` becomes a count of partitions, a buffer and a kind of optimizer state."""

from collections.abc import Callable
from dataclasses import dataclass

from stages.core.graph.layout import MAX_PARTITIONS, Layout
from stages.core.graph.schedule import beta_swaps
from stages.core.runtime.errors import InputError
from stages.core.runtime.units import format_size

# More partitions mean more and smaller reads of edges, which a gain this slight does not repay.
_NEGLIGIBLE_GAIN = 0.02


def default_dim(nodes: int) -> int:
    return 200 if nodes <= 100_000 else 100


def working_memory(memory: int) -> int:
    """The share of the budget for edges, relations and a step's scratch arrays."""
    return memory // 16


def adagrad_width(dim: int, per_element: bool) -> int:
    """Adagrad's floats for one row."""
    return dim if per_element else 1


@dataclass(frozen=True)
class BufferPlan:
    layout: Layout
    dim: int
    buffer: int
    per_element: bool

    @property
    def slots(self) -> int:
        """One slot more than the buffer takes the write-back and then the prefetch."""
        return min(self.buffer + 1, self.layout.partitions)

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
        swapped = self.layout.nodes - self.layout.resident_rows
        return 2 * swaps * swapped * self.row_bytes // self.layout.partitions


def _largest_fit(layout: Layout, dim: int, memory: int, buffer: int | None) -> BufferPlan | None:
    """An accumulator for each element learns faster, but is not worth one more swap."""
    whole = layout.partitions
    for size in [min(buffer, whole)] if buffer else range(whole, min(whole, 2) - 1, -1):
        for per_element in (True, False):
            if (plan := BufferPlan(layout, dim, size, per_element)).fits(memory):
                return plan
    return None


def plan_buffer(layout: Layout, dim: int, memory: int, buffer: int | None = None) -> BufferPlan:
    if plan := _largest_fit(layout, dim, memory, buffer):
        return plan
    smallest = BufferPlan(layout, dim, min(buffer or 2, layout.partitions), per_element=False)
    remedy = (
        "give `gemb order` a smaller --buffer, or none"
        if smallest.buffer > 2
        else f"run `gemb partition` again with this --memory and --dim {dim}"
    )
    raise InputError(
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
        raise InputError(
            f"{sum(sizes)} nodes at --dim {dim} do not fit --memory {format_size(memory)}, even "
            f"in {MAX_PARTITIONS} partitions: raise --memory or lower --dim"
        )
    enough = min(moved.values()) * (1 + _NEGLIGIBLE_GAIN)
    return min(partitions for partitions, size in moved.items() if size <= enough)
