"""How `--memory` is spent on sparse products. `--threads` has no say, so it changes no result."""

from dataclasses import dataclass

from stages.core.runtime.errors import UnsuitedError
from stages.core.runtime.units import format_size

# Room to read an edge with its weight, and the matrix's two entries for it.
_EDGE_BYTES = 16 + 24
# A node's degree, and room to sum it.
_NODE_BYTES = 4 + 24
_BLOCK_BYTES = 1 << 20
_MIN_BLOCK_ROWS = 64
# Fewer rows than this at a time would cut the matrix into too many tiles.
_MAX_STRIPES = 256


@dataclass(frozen=True)
class Plan:
    """Rows of a product are summed a stripe at a time, from one chunk of the table at a time.

    A tile of the matrix is a stripe by a chunk. When all is resident there is one tile.
    A block is what one thread takes at once.
    """

    resident: bool
    block_rows: int
    stripe_rows: int
    chunk_rows: int
    edges_per_read: int
    scratch_bytes: int


def plan_products(
    nodes: int, edges: int, width: int, tables: int, memory: int, remedy: str = " or lower --dim"
) -> Plan:
    """The plan for `tables` tables with `width` floats a node."""
    row_bytes = 4 * width
    block_rows = max(_MIN_BLOCK_ROWS, min(_BLOCK_BYTES, memory // 256) // row_bytes)
    table_bytes = nodes * (tables * row_bytes + _NODE_BYTES)
    if table_bytes + edges * _EDGE_BYTES <= memory - memory // 8:
        return Plan(True, block_rows, nodes, nodes, max(1, edges), scratch_bytes=0)
    # The whole table is read once for each stripe, so stripes get the largest share.
    stripe_rows = min(nodes, memory // 2 // (row_bytes + 8))
    if stripe_rows * _MAX_STRIPES < nodes:
        raise UnsuitedError(
            f"{nodes} nodes of {width} floats are too many for {format_size(memory)} of memory: "
            f"raise --memory{remedy}"
        )
    chunk_rows = min(nodes, max(1, memory // 8 // row_bytes))
    edges_per_read = max(1, memory // 3 // _EDGE_BYTES)
    scratch_bytes = table_bytes + 24 * edges
    return Plan(False, block_rows, stripe_rows, chunk_rows, edges_per_read, scratch_bytes)
