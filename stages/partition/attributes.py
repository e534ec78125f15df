"""Features and labels, joined to the nodes by name."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from stages.core.errors import InputError
from stages.core.graph import SPLITS
from stages.core.job import Summary
from stages.core.join import NamedRows
from stages.core.names import NodeNames, rows_in
from stages.core.npy import NpyWriter
from stages.core.spill import Scratch
from stages.core.tables.block import Table
from stages.core.tables.dialect import TextFormat
from stages.core.tables.files import find_column, open_table
from stages.core.tables.nodes import by_side, key_columns, read_vectors
from stages.partition.numbering import Numbering
from stages.partition.options import PartitionOptions

MAX_CLASSES = 1_000_000
_NO_SPLIT = len(SPLITS)
_SPLIT_WORDS = {
    "train": 0,
    "training": 0,
    "valid": 1,
    "val": 1,
    "validation": 1,
    "dev": 1,
    "test": 2,
    "testing": 2,
}


class Features:
    """A node that has features is part of the graph, even if no edge touches it."""

    def __init__(
        self, paths: list[Path], options: PartitionOptions, numbering: Numbering, scratch: Scratch
    ) -> None:
        self._rows = NamedRows(str(paths[0]), scratch, options.bipartite, options.seed)
        for names, side, matrix in read_vectors(paths, options.bipartite):
            self._width = matrix.shape[1]
            self._rows.add(names, side, [matrix])
            numbering.add(numbering.spill(names, side)[0])

    def write(self, path: Path, nodes: NodeNames, budget: int) -> Summary:
        """One row a node, in the order of the nodes, with zeros for those that have none."""
        count, written = nodes.layout.nodes, 0
        step = max(1, budget // (8 * self._width))
        with NpyWriter(path, (count, self._width), np.float32) as out:

            def write_until(stop: int, found: np.ndarray, matrix: np.ndarray) -> None:
                for start in range(written, stop, step):
                    block = np.zeros((min(step, stop - start), self._width), np.float32)
                    low, high = found.searchsorted([start, start + step])
                    block[found[low:high] - start] = matrix[low:high]
                    out.append(block)

            for found, _, (matrix,) in self._rows.join(nodes, budget):
                write_until(int(found[-1]) + 1, found, matrix)
                written = int(found[-1]) + 1
            write_until(count, np.zeros(0, int), np.zeros((0, self._width)))
        rows = self._rows.runs.rows
        return {"dim": self._width, "nodes": rows, "nodes_without": count - rows}


class Labels:
    def __init__(self, paths: list[Path], options: PartitionOptions, scratch: Scratch) -> None:
        self._rows = NamedRows(str(paths[0]), scratch, options.bipartite, options.seed)
        self._classes: dict[str, int] = {}
        self._left_out = 0
        for path in paths:
            self._read(open_table(path, TextFormat()), options.bipartite)

    def _read(self, table: Table, bipartite: bool) -> None:
        keys = key_columns(table, bipartite)
        label, split = find_column(table, "label"), find_column(table, "split")
        if not table.header and table.width == 3:
            label, split = 1, 2
        others = [index for index in range(table.width) if index not in (*keys, split)]
        if label is None and len(others) == 1:
            label = others[0]
        if label is None or label in keys:
            raise InputError(
                f"{table.source} needs a header with the columns node, label and, optionally, split"
            )
        for block in table.blocks([*keys, label] + ([] if split is None else [split])):
            labels = block.text(len(keys), "label")
            splits = np.full(len(block), _NO_SPLIT, np.int8)
            if split is not None:
                words = pc.utf8_lower(block.text(len(keys) + 1, "split"))
                codes = np.array([*_SPLIT_WORDS.values(), -1], np.int8)
                splits = codes[rows_in(words, pa.array(list(_SPLIT_WORDS)))]
            usable = (splits >= 0) & pc.not_equal(labels, "").to_numpy(False)
            self._left_out += int((~usable).sum())
            columns = [self._number_classes(labels), splits, usable]
            for names, side, (classes, parts, kept) in by_side(block, bipartite, columns):
                self._rows.add(names.filter(kept), side, [classes[kept], parts[kept]])

    def _number_classes(self, labels: pa.Array) -> np.ndarray:
        encoded = labels.dictionary_encode()
        known = self._classes
        numbers = [known.setdefault(label, len(known)) for label in encoded.dictionary.to_pylist()]
        if len(known) > MAX_CLASSES:
            raise InputError(
                f"{self._rows.source} has more than {MAX_CLASSES} distinct labels, the limit: "
                "check that the right column is named `label`"
            )
        return np.array(numbers, np.int32)[encoded.indices.to_numpy()]

    def write(self, path: Path, nodes: NodeNames, budget: int) -> Summary:
        texts = [(name, pa.string()) for name in ("node", "label", "split")]
        schema = pa.schema([("id", pa.int32()), *texts])
        classes, matched = pa.array(list(self._classes), pa.string()), 0
        used = np.zeros(len(classes), bool)
        split_names = pa.array([*SPLITS, None])
        with pq.ParquetWriter(path, schema) as out:
            for found, names, (labels, splits) in self._rows.join(nodes, budget):
                columns = [found, names, classes.take(labels), split_names.take(splits)]
                out.write_table(pa.table(columns, schema=schema))
                matched += len(found)
                used[labels] = True
        if not matched:
            raise InputError(
                f"{self._rows.source} labels no node of the graph: spell names as the edges do, "
                "and splits as train, valid or test"
            )
        return {
            "nodes": matched,
            "classes": int(used.sum()),
            "unknown_nodes": self._rows.runs.rows - matched,
            "left_out": self._left_out,
        }
