"""How `--memory` becomes a count of partitions, a buffer, hubs and a kind of optimizer state."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

from stages.core.graph.graph import Graph
from stages.core.graph.layout import MAX_NODES, Layout
from stages.core.graph.options import MAX_PARTITIONS
from stages.core.planning.hubs import NODES_PER_HUB, choose_hubs
from stages.core.planning.rounds import share_size
from stages.core.planning.schedule import beta_swaps
from stages.core.runtime.errors import UnsuitedError
from stages.core.runtime.memory import working_memory
from stages.core.runtime.units import format_size

# More partitions mean more and smaller reads of edges, which a gain this slight does not repay.
_NEGLIGIBLE_GAIN = 0.02
# A buffer with one partition in so many loses next to no accuracy, and needs no hubs.
_HARMLESS_RATIO = 3
# A buffer shrinks until the hubs have one row for so many of the slots'.
_SLOT_ROWS_PER_HUB = 3
# Ranks combine their copies of all hubs every few steps.
_MOST_COPIED_HUBS = 4096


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
    hubs: int = 0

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
        return self.slots * self.layout.partition_rows + self.layout.resident_rows + self.hubs

    @property
    def accumulators(self) -> int:
        return adagrad_width(self.dim, self.per_element)

    @property
    def row_bytes(self) -> int:
        return 4 * (self.dim + self.accumulators)

    @property
    def memory(self) -> int:
        """The buffer also holds each node's degree, and what it takes to find a hub's row."""
        index = 8 * self.hubs + self.layout.nodes // 4 if self.hubs else 0
        return self.rows * (self.row_bytes + 4) + index

    @property
    def useful_hubs(self) -> int:
        is_harmless = _HARMLESS_RATIO * self.buffer >= self.layout.partitions
        most = 0 if is_harmless else self.layout.nodes // NODES_PER_HUB
        return min(most, _MOST_COPIED_HUBS) if self.workers > 1 else most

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
    layout: Layout, dim: int, memory: int, buffer: int | None, workers: int, most_hubs: int
) -> BufferPlan | None:
    """An accumulator for each element learns faster, but is not worth one more swap, or a hub."""
    whole = share_size(layout.partitions, workers)
    sizes = [min(buffer, whole)] if buffer else range(whole, min(whole, 2) - 1, -1)
    for size, per_element in product(sizes, (True, False)):
        plan = BufferPlan(layout, dim, size, per_element, workers)
        most = min(most_hubs, plan.useful_hubs)
        least = min(most, plan.slots * layout.partition_rows // _SLOT_ROWS_PER_HUB)
        if replace(plan, hubs=least).fits(memory):
            break
    # The hubs take what the buffer leaves.
    fitting = bisect_left(
        range(most + 1), True, key=lambda n: not replace(plan, hubs=n).fits(memory)
    )
    return replace(plan, hubs=fitting - 1) if fitting else None


def plan_buffer(
    layout: Layout,
    dim: int,
    memory: int,
    buffer: int | None = None,
    workers: int = 1,
    most_hubs: int = MAX_NODES,
) -> BufferPlan:
    """`most_hubs` is how many the graph has, where that is known."""
    if plan := _largest_fit(layout, dim, memory, buffer, workers, most_hubs):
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


def plan_for_graph(
    graph: Graph, dim: int, memory: int, buffer: int | None, workers: int, whole_size: int = 0
) -> BufferPlan:
    """A plan with just the hubs that the graph has. `whole_size` is that of `choose_hubs`."""
    plan = plan_buffer(graph.layout, dim, memory, buffer, workers, 0)
    # Ranks alone cost a graph of one relation no accuracy.
    if plan.buffer == plan.share and graph.relation_count == 1:
        return plan
    plan = plan_buffer(graph.layout, dim, memory, buffer, workers)
    if (count := len(choose_hubs(graph, plan.hubs, whole_size))) == plan.hubs:
        return plan
    plan = plan_buffer(graph.layout, dim, memory, buffer, workers, count)
    return replace(plan, hubs=len(choose_hubs(graph, plan.hubs, whole_size)))


def plan_partitions(
    sizes: tuple[int, ...],
    dim: int,
    memory: int,
    cut: Callable[[tuple[int, ...], int], Layout] = Layout,
) -> int:
    """The count of partitions with which an epoch moves the fewest bytes."""
    moved = {}
    for partitions in range(1, min(MAX_PARTITIONS, sum(sizes)) + 1):
        if plan := _largest_fit(cut(sizes, partitions), dim, memory, None, 1, MAX_NODES):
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
