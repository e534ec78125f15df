"""A graph's types of node, and how they are spelt in tables.

Every graph has types. A plain one has one, `--bipartite` gives two, and `--edges` or `--nodes` give
those that the user names.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.storage.upgrade import types_record
from stages.core.tables.edges.typed import EdgeType

# The type of a name that may be of any type.
ANY_TYPE = -1


@dataclass(frozen=True)
class NodeTypes:
    """`column` holds a node's type in tables of nodes. A plain graph has no such column.

    With `shared_names` all types share one name space, so a name alone identifies a node.
    """

    names: tuple[str, ...]
    column: str | None = "type"
    shared_names: bool = False

    @classmethod
    def of(cls, meta: dict[str, Any]) -> "NodeTypes":
        record = types_record(meta)
        return cls(tuple(record["names"]), record["column"], record["shared_names"])

    @property
    def named(self) -> bool:
        """Whether the user named the types."""
        return self.column == "type"

    @property
    def are_sides(self) -> bool:
        """Whether they are the heads and the tails of `--bipartite`."""
        return self.column == "side"

    @property
    def unstated(self) -> int:
        """The type of a node in a table that states none."""
        return ANY_TYPE if self.column else 0

    def of_ends(self, edge_type: EdgeType | None) -> tuple[int, int]:
        """The types of a file's heads and tails, from its flag or else from their columns."""
        if edge_type:
            return self.names.index(edge_type.head), self.names.index(edge_type.tail)
        return (ANY_TYPE, ANY_TYPE) if self.named else (0, len(self.names) - 1)

    def numbers(self, written: pa.Array) -> np.ndarray:
        """The type that each word names, in its own letter case or else in any, or `ANY_TYPE`."""
        known = pa.array(self.names, pa.string())
        in_any_case = pc.index_in(pc.utf8_lower(written), pc.utf8_lower(known))
        found = pc.coalesce(pc.index_in(written, known), in_any_case)
        return found.fill_null(ANY_TYPE).to_numpy().astype(np.int64)

    def spelt(self, types: np.ndarray) -> pa.Array:
        return pa.array(self.names).take(types)

    def columns(self, types: np.ndarray) -> dict[str, pa.Array]:
        """The column of a table that gives these types, if the graph has one."""
        return {self.column: self.spelt(types)} if self.column else {}


PLAIN = NodeTypes(("node",), column=None, shared_names=True)
SIDES = NodeTypes(("head", "tail"), column="side")
