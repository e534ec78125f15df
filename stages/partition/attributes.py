"""Features, joined to the nodes by name."""

from collections.abc import Callable, Iterator
from functools import reduce
from operator import add, or_
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from stages.core.features import is_unnamed, names_beside, read_features
from stages.core.graph.join import NamedRows
from stages.core.graph.labels import Labels
from stages.core.graph.model import Model
from stages.core.graph.names import NodeNames
from stages.core.graph.node_tables import NodeTables
from stages.core.graph.node_types import ANY_TYPE
from stages.core.graph.seen import SEEN_EDGES, SEEN_LABELS, SeenEdges, seen_labels
from stages.core.graph.stored_features import StoredFeatures, is_worth_compressing
from stages.core.graph.vector_tables import FeatureColumns
from stages.core.runtime.arrays import owners_of
from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.feature_rows import Matrix
from stages.core.runtime.job import Summary
from stages.core.runtime.memory import block_rows, blocks
from stages.core.storage.artifact import FileEntry, is_artifact
from stages.core.storage.spill import Scratch
from stages.core.storage.store import Output
from stages.partition.numbering import Numbering
from stages.partition.sources import NodeSource


class _Part:
    """The features of one flag."""

    def __init__(
        self,
        path: Path,
        columns: FeatureColumns,
        tables: NodeTables,
        seed: int,
        numbering: Numbering,
        scratch: Scratch,
    ) -> None:
        self.columns, self._path, types = columns, path, tables.types
        self._rows = NamedRows(str(path), scratch, seed)
        self._numbered = is_unnamed(path, tables.reading.text.encoding) and not names_beside(path)
        self.width, self.is_sparse = 1, False
        self.count = self.nonzeros = self.unknown_nodes = 0
        for names, node_type, matrix in read_features(path, tables, columns):
            self.width, nonzeros = matrix.shape[1], np.count_nonzero(matrix)
            if not self.count and len(matrix):
                self.is_sparse = is_worth_compressing(self.width, nonzeros / len(matrix))
            self.count, self.nonzeros = self.count + len(matrix), self.nonzeros + int(nonzeros)
            self._spill(names, node_type, matrix)
            if node_type != ANY_TYPE or types.shared_names:
                numbering.include(names, 0 if types.shared_names else node_type)

    def _spill(self, names: pa.Array, node_type: int, matrix: np.ndarray) -> None:
        """A sparse row goes as a row for each value, and one of the column -1 that marks it."""
        if not self.is_sparse:
            self._rows.add(names, node_type, [matrix])
            return
        rows, marks = Matrix.of_nonzeros(matrix), np.full(len(names), -1, np.int32)
        owners = np.append(np.arange(len(names)), owners_of(rows.starts))
        columns = np.append(marks, rows.columns.astype(np.int32))
        values = np.append(np.zeros(len(names), np.float32), rows.values)
        self._rows.add(names.take(owners), node_type, [columns, values])

    def _joined(self, nodes: NodeNames, budget: int) -> Iterator[tuple[np.ndarray, Matrix]]:
        if not self.is_sparse:
            for found, _, (matrix,) in self._rows.join(nodes, budget):
                yield found, Matrix.of_dense(matrix)
            return
        for owners, names, (columns, values) in self._rows.join(nodes, budget, None):
            found, is_value = owners[columns < 0], columns >= 0
            if len(twice := found[1:][found[1:] == found[:-1]]):
                name = clip(names[owners.searchsorted(twice[0])])
                raise InputError(f"{self._path} lists {name} twice: keep one row")
            starts = np.append(owners[is_value].searchsorted(found), is_value.sum())
            yield found, Matrix(starts, columns[is_value], values[is_value], self.width)

    def write(
        self, draft: StoredFeatures, nodes: NodeNames, degrees: np.ndarray, budget: int
    ) -> np.ndarray:
        """One row a node, with zeros for those that have none. Returns which nodes have one."""
        count, rows = nodes.layout.nodes, self.count
        if self._numbered and rows < count:
            source = self._path
            raise InputError(
                f"{source} has {rows} rows, for the nodes 0 to {rows - 1}, and the edges name "
                f"{count - rows} other node(s): give each node a row, or list the rows' nodes in "
                f"{source.with_suffix('.names.tsv')}"
            )
        step, has_row = block_rows(4 * self.width), np.zeros(count, bool)

        def all_rows() -> Iterator[np.ndarray]:
            written = 0
            for found, matrix in self._joined(nodes, budget):
                for start, stop in blocks(written, written := int(found[-1]) + 1, step):
                    own = np.arange(*found.searchsorted([start, stop]))
                    block = np.zeros((stop - start, self.width), np.float32)
                    block[found[own] - start] = matrix.take(own).dense()
                    yield block
                has_row[found] = True
            for start, stop in blocks(written, count, step):
                yield np.zeros((stop - start, self.width), np.float32)

        draft.write(all_rows())
        if not degrees.any(where=has_row):
            raise InputError(
                f"{self._rows.source} has features for no node of the training edges: spell names "
                "as the edges do"
            )
        self.unknown_nodes = rows - int(has_row.sum())
        return has_row


class Features:
    """A node that has features is part of the graph even if no edge touches it, given its type.

    The files of several flags stand side by side. But those that have the same columns for
    different nodes are parts of one table.
    """

    def __init__(
        self,
        sources: list[NodeSource],
        labels: Labels | None,
        tables: NodeTables,
        seed: int,
        numbering: Numbering,
        scratch: Scratch,
    ) -> None:
        titles, places = (labels.titles, labels.places) if labels else (set(), {})
        self._parts: list[_Part] = []
        for source in sources:
            columns = FeatureColumns(source.columns, titles, places, self.titles)
            self._parts.append(_Part(source.given, columns, tables, seed, numbering, scratch))
        self._models = [Model.open(each.given) for each in sources if is_artifact(each.given)]

    @property
    def titles(self) -> list[list[str]]:
        """The titles of each distinct set of columns."""
        distinct = dict.fromkeys(tuple(part.columns.used) for part in self._parts)
        return [list(each) for each in distinct if each]

    @property
    def left_out(self) -> list[str]:
        return sorted({title for part in self._parts for title in part.columns.left_out})

    def write(
        self, folder: Path, nodes: NodeNames, degrees: np.ndarray, budget: int
    ) -> tuple[list[str], Summary]:
        """The names of the files, and what joined."""
        parts, count = self._parts, nodes.layout.nodes
        tables: list[_Table] = []
        for at, part in enumerate(parts):
            draft = StoredFeatures(_in_folder(folder, f"{at}-"), count, part.width, part.is_sparse)
            has_row, shape = (
                part.write(draft, nodes, degrees, budget),
                (part.width, part.columns.used),
            )
            alike = (each for each in tables if each.shape == shape)
            if table := next((each for each in alike if not (each.has_row & has_row).any()), None):
                table.has_row[has_row] = True
                table.drafts.append(draft)
            else:
                tables.append(_Table(shape, has_row, [draft]))
        width = sum(each.shape[0] for each in tables)
        matched = int(np.logical_or.reduce([each.has_row for each in tables]).sum())
        is_sparse = is_worth_compressing(width, sum(part.nonzeros for part in parts) / matched)
        stored = StoredFeatures(_in_folder(folder, ""), count, width, is_sparse)
        if len(parts) == 1 and draft.is_sparse == is_sparse:
            for key in stored.keys:
                draft.path_of(key).rename(stored.path_of(key))
        else:
            stored.write(_side_by_side(tables, count, block_rows(4 * width)))
        unknown = sum(part.unknown_nodes for part in parts)
        return [stored.path_of(key).name for key in stored.keys], {
            "dim": width,
            **({"sparse": True} if is_sparse else {}),
            "nodes": matched,
            "nodes_without": nodes.layout.nodes - matched,
            **({"unknown_nodes": unknown} if nodes.types.named else {}),
            **({"left_out": self.left_out} if self.left_out else {}),
        }

    def stage_seen(self, output: Output) -> tuple[dict[str, FileEntry], dict[str, Any]]:
        """The files and the meta on what the MODELs among the features have learnt from."""
        if not self._models:
            return {}, {}
        edges = reduce(or_, map(SeenEdges.stored_in, self._models))
        labels = np.unique(np.concatenate([seen_labels(each) for each in self._models]))
        arrays = {SEEN_EDGES: edges.rows, SEEN_LABELS: labels}
        return {key: output.stage_array(key, each) for key, each in arrays.items()}, {
            "seen": edges.meta
        }


class _Table(NamedTuple):
    """Files that share their columns. `shape` is the count of those, and their titles."""

    shape: tuple[int, list[str]]
    has_row: np.ndarray
    drafts: list[StoredFeatures]


def _side_by_side(tables: list[_Table], nodes: int, step: int) -> Iterator[np.ndarray]:
    for span in blocks(0, nodes, step):
        # At most one file of a table has a node's row, and the others have zeros.
        yield np.hstack(
            [reduce(add, (each.read(*span).dense() for each in table.drafts)) for table in tables]
        )


def _in_folder(folder: Path, prefix: str) -> Callable[[str], Path]:
    return lambda key: folder / f"{prefix}{key}.npy"
