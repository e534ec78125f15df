"""What a graph's types of node are called, and how a name and a type make a node's key."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from stages.core.storage.hashing import hash_names


@dataclass(frozen=True)
class NodeTypes:
    """`column` holds a node's type in tables of nodes. With one type only, there may be none.

    With `shared_names` no two types have a name in common, so a name alone identifies a node.
    """

    names: tuple[str, ...]
    column: str | None = "type"
    shared_names: bool = False

    @classmethod
    def of(cls, meta: dict[str, Any]) -> "NodeTypes":
        if types := meta.get("types"):
            return cls(tuple(types["names"]), shared_names=types["shared_names"])
        return SIDES if len(meta["sides"]) == 2 else PLAIN

    @property
    def named(self) -> bool:
        """Whether the user named the types."""
        return self.column == "type"

    def keys(self, names: pa.Array, node_type: int, seed: int) -> np.ndarray:
        """What nodes are sorted by: their type, and within it at random."""
        hashes, bits = hash_names(names, seed), (len(self.names) - 1).bit_length()
        return hashes >> np.uint64(bits) | np.uint64(node_type << (64 - bits)) if bits else hashes


PLAIN = NodeTypes(("node",), column=None, shared_names=True)
# The two types of a graph that was read with `--bipartite`.
SIDES = NodeTypes(("head", "tail"), column="side")
