"""Ids are stored as text. Those that were given as integers are given back so."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.graph.graph import Vocabulary
from stages.core.graph.names import rows_in

_ID_COLUMNS = ("node", "query", "head", "tail")


class Ids:
    def __init__(self, nodes: Vocabulary, integers: bool | None) -> None:
        self._nodes = nodes
        stored = nodes.artifact.meta.get("integer_names") if integers is None else None
        self._is_integer = np.array(stored or [bool(integers)] * nodes.layout.types)

    def column(self, ids: pa.ChunkedArray, types: Sequence[int]) -> pa.ChunkedArray:
        """The ids as integers, if all of `types` have such and no digit is lost, as in `007`."""
        for kind in (pa.int64(), pa.uint64()) if self._is_integer[types].all() else ():
            with suppress(pa.ArrowInvalid):
                if (numbers := ids.cast(kind)).cast(ids.type).equals(ids):
                    return numbers
        return ids

    def table(self, table: pa.Table, relation: str | None = None) -> pa.Table:
        for place, name in enumerate(table.column_names):
            if name in _ID_COLUMNS and self._is_integer.any():
                types = [0] if self._is_integer.all() else self._types_in(table, name, relation)
                ids = self.column(table[name], types)
                table = table.set_column(place, name, ids)
        return table

    def _types_in(self, table: pa.Table, name: str, relation: str | None) -> list[int]:
        """The types that a column of ids may hold."""
        nodes, present = self._nodes, table.column_names
        # A node's neighbours are of its own side.
        own = [nodes.types.column] if name in ("node", "query") else []
        for column in (f"{name}_type", *own):
            if column in present:
                named = pc.unique(table[column].cast(pa.string()))
                types = rows_in(named, pa.array(nodes.types.names))
                return types[types >= 0].tolist()
        signatures = nodes.signatures.rows
        if relation is not None or "relation" in present:
            asked = pc.unique(table["relation"]) if relation is None else pa.array([relation])
            signatures = signatures[np.isin(signatures[:, 0], rows_in(asked, nodes.relation_names))]
        return np.unique(signatures[:, 1 if name == "head" else 2]).tolist()
