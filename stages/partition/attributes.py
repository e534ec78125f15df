"""Features and labels, joined to the nodes by name."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from stages.core.features import is_unnamed, names_beside, read_features
from stages.core.graph.join import NamedRows
from stages.core.graph.labels import Labels
from stages.core.graph.names import NodeNames
from stages.core.graph.node_types import NodeTypes
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Summary
from stages.core.storage.npy import NpyWriter
from stages.core.storage.spill import Scratch
from stages.partition.numbering import Numbering


class Features:
    """A node that has features is part of the graph even if no edge touches it, given its type."""

    def __init__(
        self, paths: list[Path], types: NodeTypes, seed: int, numbering: Numbering, scratch: Scratch
    ) -> None:
        self._rows = NamedRows(str(paths[0]), scratch, types, seed)
        self._numbered = is_unnamed(paths[0]) and not names_beside(paths[0])
        self._width = 1
        for names, node_type, matrix in read_features(paths, types):
            self._width = matrix.shape[1]
            self._rows.add(names, node_type, [matrix])
            if node_type is not None or types.shared_names:
                numbering.include(names, node_type or 0)

    def write(self, path: Path, nodes: NodeNames, degrees: np.ndarray, budget: int) -> Summary:
        """One row a node, in the order of the nodes, with zeros for those that have none."""
        count, rows = nodes.layout.nodes, self._rows.count
        written = matched = 0
        if self._numbered and rows < count:
            source = Path(self._rows.source)
            raise InputError(
                f"{source} has {rows} rows, for the nodes 0 to {rows - 1}, and the edges name "
                f"{count - rows} other node(s): give each node a row, or list the rows' nodes in "
                f"{source.with_suffix('.names.tsv')}"
            )
        step, linked = max(1, budget // (8 * self._width)), False
        with NpyWriter(path, (count, self._width), np.float32) as out:

            def write_until(stop: int, found: np.ndarray, matrix: np.ndarray) -> None:
                for start in range(written, stop, step):
                    block = np.zeros((min(step, stop - start), self._width), np.float32)
                    low, high = found.searchsorted([start, start + step])
                    block[found[low:high] - start] = matrix[low:high]
                    out.append(block)

            for found, _, (matrix,) in self._rows.join(nodes, budget):
                write_until(int(found[-1]) + 1, found, matrix)
                written, linked = int(found[-1]) + 1, linked or bool(degrees[found].any())
                matched += len(found)
            write_until(count, np.zeros(0, int), np.zeros((0, self._width)))
        if not linked:
            raise InputError(
                f"{self._rows.source} has features for no node of the training edges: spell names "
                "as the edges do"
            )
        unknown = {"unknown_nodes": rows - matched} if nodes.types.named else {}
        return {"dim": self._width, "nodes": matched, "nodes_without": count - matched, **unknown}


def write_labels(labels: Labels, path: Path, nodes: NodeNames, budget: int) -> Summary:
    texts = [(name, pa.string()) for name in ("node", "label", "split")]
    schema = pa.schema([("id", pa.int32()), *texts])
    with path.open("wb") as file, pq.ParquetWriter(file, schema) as out:
        for columns in labels.join(nodes, budget):
            out.write_table(pa.table(list(columns), schema=schema))
    return labels.summary
