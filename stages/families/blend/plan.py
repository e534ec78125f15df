"""How the blend spends `--memory`. `--threads` changes no result."""

from dataclasses import dataclass

from stages.core.graph.graph import Graph
from stages.core.runtime.errors import UnsuitedError
from stages.core.runtime.memory import LEAST_MEMORY, block_rows
from stages.core.runtime.units import format_size
from stages.families.blend.settings import Settings, sides_of
from stages.families.common.propagation.plan import Plan

# Wider rows would leave the cache, and fewer slabs would leave threads idle.
_SLAB_WIDTHS = (64, 32, 16, 8, 4)
# An item's counts, and the room to sum them.
_ITEM_BYTES = 160
# An event in the scratch file, and while its block is sorted.
_EVENT_BYTES, _SORTED_EVENT_BYTES = 32, 256


@dataclass(frozen=True)
class BlendPlan:
    """`lanes` slabs may be multiplied at once. `fit_bytes` are for the held-back users' scores."""

    tables: Plan
    slab_width: int
    lanes: int
    fit_bytes: int


def plan_for(graph: Graph, settings: Settings, budget: int, has_init: bool) -> BlendPlan:
    memory = max(budget, LEAST_MEMORY)
    users, items = (side.stop - side.start for side in sides_of(graph))
    table_bytes = 4 * settings.dim * (2 * items + users + has_init * graph.layout.nodes)
    room = memory // 2 - items * _ITEM_BYTES
    # A lane holds a slab of the basis, and one of its product.
    if not (width := next((each for each in _SLAB_WIDTHS if 8 * each * items <= room), 0)):
        need = format_size(2 * items * (_ITEM_BYTES + 8 * _SLAB_WIDTHS[-1]))
        raise UnsuitedError(
            f"a blend of {items} items needs {need}: raise --memory, or give --model dot"
        )
    is_resident = table_bytes + 8 * width * items <= min(room, budget // 2)
    lanes = (room - is_resident * table_bytes) // (8 * width * items)
    rows, nodes = block_rows(16 * settings.dim, memory * 2), graph.layout.nodes
    scratch = _EVENT_BYTES * graph.edge_count("train") + (not is_resident) * table_bytes
    events = min(1 << 16, memory // 16 // _SORTED_EVENT_BYTES)
    return BlendPlan(
        Plan(is_resident, rows, nodes, nodes, events, scratch), width, lanes, memory // 3
    )
