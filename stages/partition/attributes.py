"""Features and labels, joined to the nodes by name."""

from functools import reduce
from operator import add, or_
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from stages.core.features import is_unnamed, names_beside, read_features
from stages.core.graph.join import NamedRows
from stages.core.graph.labels import Labels
from stages.core.graph.model import Model
from stages.core.graph.names import NodeNames
from stages.core.graph.node_tables import NodeTables
from stages.core.graph.node_types import ANY_TYPE
from stages.core.graph.seen import SEEN_EDGES, SEEN_LABELS, SeenEdges, seen_labels
from stages.core.graph.vector_tables import FeatureColumns
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Summary
from stages.core.storage.artifact import FileEntry, is_artifact
from stages.core.storage.npy import NpyReader, NpyWriter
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
        self.width, self.unknown_nodes = 1, 0
        for names, node_type, matrix in read_features(path, tables, columns):
            self.width = matrix.shape[1]
            self._rows.add(names, node_type, [matrix])
            if node_type != ANY_TYPE or types.shared_names:
                numbering.include(names, 0 if types.shared_names else node_type)

    def write(self, path: Path, nodes: NodeNames, degrees: np.ndarray, budget: int) -> np.ndarray:
        """One row a node, with zeros for those that have none. Returns which nodes have one."""
        count, rows = nodes.layout.nodes, self._rows.count
        written, has_row = 0, np.zeros(count, bool)
        if self._numbered and rows < count:
            source = self._path
            raise InputError(
                f"{source} has {rows} rows, for the nodes 0 to {rows - 1}, and the edges name "
                f"{count - rows} other node(s): give each node a row, or list the rows' nodes in "
                f"{source.with_suffix('.names.tsv')}"
            )
        step, linked = max(1, budget // (8 * self.width)), False
        with NpyWriter(path, (count, self.width), np.float32) as out:

            def write_until(stop: int, found: np.ndarray, matrix: np.ndarray) -> None:
                for start in range(written, stop, step):
                    block = np.zeros((min(step, stop - start), self.width), np.float32)
                    low, high = found.searchsorted([start, start + step])
                    block[found[low:high] - start] = matrix[low:high]
                    out.append(block)

            for found, _, (matrix,) in self._rows.join(nodes, budget):
                write_until(int(found[-1]) + 1, found, matrix)
                written, linked = int(found[-1]) + 1, linked or bool(degrees[found].any())
                has_row[found] = True
            write_until(count, np.zeros(0, int), np.zeros((0, self.width)))
        if not linked:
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

    def write(self, path: Path, nodes: NodeNames, degrees: np.ndarray, budget: int) -> Summary:
        parts = self._parts
        drafts = [path.with_stem(f"features-{at}") for at in range(len(parts))]
        tables: list[_Table] = []
        for part, draft in zip(parts, drafts, strict=True):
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
        if len(drafts) == 1:
            drafts[0].rename(path)
        else:
            _side_by_side(tables, path, (nodes.layout.nodes, width), budget)
        matched = int(np.logical_or.reduce([each.has_row for each in tables]).sum())
        unknown = sum(part.unknown_nodes for part in parts)
        return {
            "dim": width,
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
    drafts: list[Path]


def _side_by_side(tables: list[_Table], path: Path, shape: tuple[int, int], budget: int) -> None:
    def read(draft: Path, start: int, stop: int) -> np.ndarray:
        with NpyReader(draft) as reader:
            return reader.read(start, stop)

    step = max(1, budget // (16 * shape[1]))
    with NpyWriter(path, shape, np.float32) as out:
        for start in range(0, shape[0], step):
            span = start, min(start + step, shape[0])
            # At most one file of a table has a node's row, and the others have zeros.
            out.append(
                np.hstack(
                    [reduce(add, (read(each, *span) for each in table.drafts)) for table in tables]
                )
            )


def write_labels(labels: Labels, path: Path, nodes: NodeNames, budget: int) -> Summary:
    texts = [(name, pa.string()) for name in ("node", "label", "split")]
    schema = pa.schema([("id", pa.int32()), *texts])
    with path.open("wb") as file, pq.ParquetWriter(file, schema) as out:
        for columns in labels.join(nodes, budget):
            out.write_table(pa.table(list(columns), schema=schema))
    return labels.summary
