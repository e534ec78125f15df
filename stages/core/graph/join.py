"""Join rows to a graph's nodes by name, when neither need fit in memory."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from stages.core.graph.names import NodeNames, node_keys, rows_in
from stages.core.runtime.errors import InputError, clip
from stages.core.storage.spill import Runs, Scratch, cell_of


class NamedRows:
    """Rows spilled in the order of the graph's nodes, so that one pass over each joins them."""

    def __init__(self, source: str, scratch: Scratch, bipartite: bool, seed: int) -> None:
        self.source = source
        self.runs = Runs(scratch)
        self._bipartite, self._seed = bipartite, seed

    def add(self, names: pa.Array, side: int, columns: Sequence[np.ndarray]) -> None:
        if len(names):
            keys = node_keys(names, side, self._bipartite, self._seed)
            order = keys.argsort()
            ordered = [column[order] for column in columns]
            self.runs.add(self.runs.write(keys[order], ordered, names.take(order)))

    def join(
        self, nodes: NodeNames, budget: int, remedy: str | None = "keep one row"
    ) -> Iterator[tuple[np.ndarray, pa.Array, list[np.ndarray]]]:
        """The rows that name a node, as (nodes, names, columns), in the order of the nodes.

        `remedy` is for a node that comes twice. With None it may, and its rows are adjacent.
        """
        for side, start, batch in nodes.batches():
            low, high = map(cell_of, nodes.key_range(batch, side))
            for cells in self.runs.groups(budget, low, high + 1):
                names = self.runs.names(cells)
                rows = rows_in(names, batch)
                order = rows.argsort()[np.count_nonzero(rows < 0) :]
                rows = rows[order]
                if remedy and (repeated := np.flatnonzero(rows[1:] == rows[:-1])).size:
                    name = batch[rows[repeated[0]]]
                    raise InputError(f"{self.source} lists {clip(name)} twice: {remedy}")
                if len(rows):
                    indices = range(len(self.runs.runs[0].columns))
                    columns = [self.runs.column(index, cells)[order] for index in indices]
                    yield start + rows, names.take(order), columns
