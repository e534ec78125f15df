"""Join rows to a graph's nodes by name, when neither need fit in memory."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from stages.core.graph.names import NodeNames, rows_in
from stages.core.graph.node_types import NodeTypes
from stages.core.runtime.errors import InputError, clip
from stages.core.storage.runs import Runs
from stages.core.storage.spill import Scratch


class NamedRows:
    """Rows spilled in the order of the graph's nodes, so that one pass over each joins them."""

    def __init__(self, source: str, scratch: Scratch, types: NodeTypes, seed: int) -> None:
        self.source = source
        self.runs = Runs(scratch)
        self._types, self._seed = types, seed

    def add(self, names: pa.Array, node_type: int, columns: Sequence[np.ndarray]) -> None:
        if len(names):
            keys = self._types.keys(names, node_type, self._seed)
            order = keys.argsort()
            ordered = [column[order] for column in (*columns, keys)]
            self.runs.add(self.runs.write(ordered[-1], ordered, names.take(order)))

    def join(
        self, nodes: NodeNames, budget: int, remedy: str | None = "keep one row"
    ) -> Iterator[tuple[np.ndarray, pa.Array, list[np.ndarray]]]:
        """The rows that name a node, as (nodes, names, columns), in the order of the nodes.

        `remedy` is for a node that comes twice. With None it may, and its rows are adjacent.
        """
        batches = nodes.batches()
        node_type, start, batch = next(batches)
        for group in self.runs.groups(budget):
            names, columns = group.names(), group.columns()
            keys = columns.pop()
            by_key = keys.argsort()
            keys = keys[by_key]
            while True:
                low, high = nodes.key_range(batch, node_type)
                within = by_key[keys.searchsorted(low) : keys.searchsorted(high, "right")]
                rows = rows_in(names.take(within), batch) if len(within) else within
                order = rows.argsort()[np.count_nonzero(rows < 0) :]
                rows, chosen = rows[order], within[order]
                if remedy and (repeated := np.flatnonzero(rows[1:] == rows[:-1])).size:
                    name = batch[rows[repeated[0]]]
                    raise InputError(f"{self.source} lists {clip(name)} twice: {remedy}")
                if len(rows):
                    yield start + rows, names.take(chosen), [each[chosen] for each in columns]
                if high > keys[-1]:
                    break
                if not (following := next(batches, None)):
                    return
                node_type, start, batch = following
