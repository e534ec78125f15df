"""The names of nodes. Row i of `nodes.parquet` is node i, and rows are sorted by their keys."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.graph.layout import Layout
from stages.core.graph.node_types import NodeTypes
from stages.core.storage.artifact import damaged_file
from stages.core.tables.parquet import open_parquet

_BATCH_BYTES = 4 << 20


def read_relations(path: Path) -> pa.Array:
    try:
        return open_parquet(path).read()["relation"].combine_chunks()
    except (pa.ArrowException, OSError) as error:
        raise damaged_file(path, "is not a whole Parquet file") from error


@dataclass(frozen=True)
class NodeNames:
    path: Path
    layout: Layout
    types: NodeTypes
    seed: int

    def batches(self) -> Iterator[tuple[int, int, pa.Array]]:
        """All names in order, as (type, first node, names). A batch keeps to one type."""
        start = 0
        try:
            with open_parquet(self.path) as file:
                # A row group holds one type, and few bytes.
                for group in range(file.num_row_groups):
                    names = file.read_row_group(group, ["node"])["node"].combine_chunks()
                    yield int(self.layout.type_of(np.array(start))), start, names
                    start += len(names)
        except (pa.ArrowException, OSError) as error:
            raise damaged_file(self.path, "is not a whole Parquet file") from error

    def find(self, names: pa.Array, node_type: int) -> np.ndarray:
        """Each name's node, or -1."""
        encoded = names.dictionary_encode()
        nodes = np.full(len(encoded.dictionary), -1)
        keys = self.types.keys(encoded.dictionary, node_type, self.seed)
        order = keys.argsort()
        keys = keys[order]
        for batch_type, start, batch in self.batches():
            low, high = self.key_range(batch, batch_type)
            within = order[keys.searchsorted(low) : keys.searchsorted(high, "right")]
            if len(within):
                rows = rows_in(encoded.dictionary.take(within), batch)
                nodes[within[rows >= 0]] = start + rows[rows >= 0]
        return nodes[encoded.indices.to_numpy()]

    def take(self, nodes: np.ndarray) -> pa.Array:
        wanted, inverse = np.unique(nodes, return_inverse=True)
        parts = [pa.array([], pa.string())]
        for _, start, batch in self.batches():
            low, high = wanted.searchsorted([start, start + len(batch)])
            parts.append(batch.take(wanted[low:high] - start))
        return pa.concat_arrays(parts).take(inverse)

    def key_range(self, batch: pa.Array, node_type: int) -> np.ndarray:
        return self.types.keys(batch.take([0, len(batch) - 1]), node_type, self.seed)


def rows_in(names: pa.Array, among: pa.Array) -> np.ndarray:
    """The row of `among` that holds each name, or -1."""
    return pc.index_in(names, among).fill_null(-1).to_numpy().astype(np.int64)


def row_group_size(names: pa.Array) -> int:
    return max(1, min(65_536, _BATCH_BYTES * len(names) // max(1, names.nbytes)))
