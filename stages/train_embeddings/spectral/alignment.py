"""`--init`: rotate new vectors onto earlier ones. A rotation changes no score."""

from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from stages.core.graph.graph import Graph
from stages.core.graph.join import NamedRows
from stages.core.graph.model import MAX_VALUE, Model, is_sound
from stages.core.graph.node_tables import read_vectors
from stages.core.runtime.errors import InputError
from stages.core.storage.artifact import is_artifact
from stages.core.storage.spill import Scratch
from stages.core.tables.files import fingerprint, list_files
from stages.train_embeddings.propagation.workspace import Table, Workspace
from stages.train_embeddings.spectral.method import Method
from stages.train_embeddings.spectral.moments import total


class EarlierVectors:
    """Those of a MODEL or of a file, which are matched with the graph's nodes by name."""

    def __init__(self, path: Path, graph: Graph, memory: int) -> None:
        self._path, self._graph, self._budget = path, graph, memory // 16
        self.fingerprint: Any
        self._blocks: Iterator[tuple[pa.Array, int, np.ndarray]]
        if is_artifact(path):
            model = Model.open(path)
            if model.types != graph.types:
                raise InputError(f"only one of {path} and {graph.path} is bipartite: drop --init")
            self.fingerprint, self.dim = model.artifact.fingerprint, model.dim
            blocks = model.named_blocks(self._budget)
            self._blocks = ((names, side, vectors) for side, _, names, vectors in blocks)
        else:
            files = list_files([path])
            rest = read_vectors(files, graph.types)
            first = next(rest)
            self.fingerprint, self.dim = fingerprint(files), first[2].shape[1]
            self._blocks = chain([first], rest)

    def load(self, space: Workspace, folder: Path) -> tuple[Table, dict[str, int]]:
        """A table with zeros for new nodes, and counts of what matched."""
        graph, table, matched = self._graph, space.new_table(self.dim), 0
        with closing(Scratch(folder)) as scratch:
            rows = NamedRows(str(self._path), scratch, graph.types, graph.names.seed)
            for names, side, vectors in self._blocks:
                if not is_sound(vectors):
                    raise InputError(f"{self._path} has a value past {MAX_VALUE:g}: scale it down")
                rows.add(names, side, [vectors])
            for nodes, _, (vectors,) in rows.join(graph.names, self._budget):
                _put_rows(table, nodes, vectors, space.plan.block_rows)
                matched += len(nodes)
        if not matched:
            raise InputError(
                f"--init {self._path} has no node of {graph.path}: check how names are spelt"
            )
        return table, {
            "matched_nodes": matched,
            "new_nodes": graph.layout.nodes - matched,
            "dropped_nodes": rows.count - matched,
        }


def _put_rows(table: Table, nodes: np.ndarray, vectors: np.ndarray, block_rows: int) -> None:
    """`table[nodes] = vectors`, for sorted nodes and a table that takes only slices."""
    done = 0
    while done < len(nodes):
        first = int(nodes[done])
        stop = int(nodes.searchsorted(first + block_rows))
        block = slice(first, int(nodes[stop - 1]) + 1)
        rows = table[block]
        rows[nodes[done:stop] - first] = vectors[done:stop]
        table[block], done = rows, stop


def nearest_rotation(method: Method, earlier: Table) -> np.ndarray:
    """The orthogonal matrix that takes the new vectors nearest to the earlier ones (Procrustes)."""

    def cross(block: slice) -> np.ndarray:
        return method.vectors(block).T @ earlier[block]

    left, _, right = np.linalg.svd(total(method.space.map(cross, method.space.all_rows)))
    return (left @ right).astype(np.float32)
