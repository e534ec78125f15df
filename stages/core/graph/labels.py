"""A labels file, joined to the nodes by name."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.graph.join import NamedRows
from stages.core.graph.names import NodeNames, rows_in
from stages.core.graph.node_tables import NodeKeys, detail_columns, open_node_table
from stages.core.graph.node_types import NodeTypes
from stages.core.graph.options import SPLITS
from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.job import Progress, Summary
from stages.core.storage.spill import Scratch
from stages.core.tables.block import Table
from stages.core.tables.classes import Spellings, each_label, is_list, label_lists
from stages.core.tables.faults import NoRowsError
from stages.core.tables.files import find_column
from stages.core.tables.folders import KeyedTable
from stages.core.tables.parquet import open_parquet
from stages.core.tables.paths import folder_keys
from stages.core.tables.words import role_of, warn_of_twins

MAX_LABELS = 1_000_000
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


def split_numbers(words: pa.Array) -> np.ndarray:
    """Each word's place in `SPLITS`, or -1."""
    numbers = np.array([*_SPLIT_WORDS.values(), -1], np.int8)
    return numbers[rows_in(pc.utf8_lower(words), pa.array(list(_SPLIT_WORDS)))]


def label_keys(file: Path, given: Sequence[Path]) -> dict[str, str]:
    """The label and the split, where Hive folders like `split=train` give them to a file."""
    keys = {role_of(key): value for key, value in folder_keys(file, given).items()}
    return {role: keys[role] for role in ("label", "split") if role in keys}


def open_part(file: Path, given: Sequence[Path], open_one: Callable[[Path], Table]) -> Table | None:
    """A table with its `label_keys` as columns, or None for an empty part of a folder."""
    try:
        table = open_one(file)
    except NoRowsError:
        if [file] == list(given):
            raise
        return None
    keys = label_keys(file, given)
    keys = {role: value for role, value in keys.items() if find_column(table, role) is None}
    return KeyedTable(table, keys) if keys else table


def stored_labels(path: Path, split: str) -> Iterator[tuple[np.ndarray, pa.Array]]:
    """The nodes and labels of one split of a GRAPH. If it has no splits, all are for training."""
    with open_parquet(path) as file:
        for batch in file.iter_batches(8192, columns=["id", "label", "split"]):
            if len(batch := batch.filter(pc.equal(batch["split"].fill_null("train"), split))):
                yield batch["id"].to_numpy(), batch["label"]


class Labelled(NamedTuple):
    """`splits` is null if the file has no such column."""

    nodes: np.ndarray
    names: pa.Array
    labels: pa.Array
    splits: pa.Array


class Labels:
    """`kind` is "classes", "numbers" or "lists". `remedy` is for a node with several labels.

    `given` is the folder or file that `paths` were listed from. With `any_split`, a row of an
    unknown split is kept, as one with no split.
    """

    def __init__(
        self,
        paths: list[Path],
        scratch: Scratch,
        types: NodeTypes,
        seed: int,
        kind: str = "classes",
        remedy: str = "keep one label a node",
        given: Path | None = None,
        any_split: bool = False,
    ) -> None:
        self._rows = NamedRows(str(paths[0]), scratch, seed)
        self._kind, self._remedy, self._any_split = kind, remedy, any_split
        excess = InputError(
            f"{paths[0]} has more than {MAX_LABELS} distinct labels, the limit: check that the "
            "right column is named `label`"
        )
        self._spellings = Spellings(excess, MAX_LABELS)
        self._left_out = 0
        self.has_splits = False
        # The titles of the columns of labels, and the places of those that have none.
        self.titles: set[str] = set()
        self.places: dict[str, int] = {}
        self.type = pa.string()
        self.summary: Summary = {}
        open_one = partial(open_node_table, types=types)
        for path in paths:
            if table := open_part(path, [given] if given else paths, open_one):
                self._read(table, types)

    def _read(self, table: Table, types: NodeTypes) -> None:
        node_keys = NodeKeys.of(table, types)
        keys, details = node_keys.columns, detail_columns(table, types) if types.named else []
        label, split = find_column(table, "label"), find_column(table, "split")
        if not table.header and table.width == 3 and len(keys) == 1:
            label, split = 1, 2
        others = [index for index in range(table.width) if index not in (*keys, split)]
        others = [index for index in others if index not in details] or others
        if label is None and len(others) == 1:
            label = others[0]
        if label is None or label in keys:
            raise InputError(
                f"{table.source} needs a header with the columns node, label and, optionally, split"
            )
        self.has_splits |= split is not None
        if table.header:
            self.titles.add(table.header[label])
        else:
            self.places[table.source] = label
        for block in table.blocks([*keys, label] + ([] if split is None else [split])):
            in_lists = is_list(block.columns[len(keys)].type)
            if self._kind == "lists":
                # A missing list is a node that is not labelled, and an empty one has no label.
                given = block.columns[len(keys)].is_valid().to_numpy(False)
                self._left_out += int((~given).sum())
                block = each_label(block.filter(given), len(keys))[0]
                if not len(block):
                    continue
            elif in_lists:
                raise InputError(f"{table.source} has lists of labels: {self._remedy}")
            labels, self.type = block.text(len(keys), "label"), block.columns[len(keys)].type
            splits = np.full(len(block), _NO_SPLIT, np.int8)
            if split is not None:
                splits = split_numbers(block.text(len(keys) + 1, "split"))
            if self._any_split:
                splits[splits < 0] = _NO_SPLIT
            usable = (splits >= 0) & (in_lists | pc.not_equal(labels, "").to_numpy(False))
            if self._kind == "numbers":
                block.filter(usable).numbers(len(keys), "label", np.float64)
            self._left_out += int((~usable).sum())
            columns = [self._spellings.number(labels), splits, usable]
            for names, node_type, (classes, parts, kept) in node_keys.by_type(block, columns):
                self._rows.add(names.filter(kept), node_type, [classes[kept], parts[kept]])

    def warn_of_twins(self, progress: Progress) -> None:
        warn_of_twins(self._spellings.seen, "classes", self._rows.source, progress)

    def join(self, nodes: NodeNames, budget: int) -> Iterator[Labelled]:
        """The labelled nodes, in their order. At the end `summary` is set."""
        classes, matched = pa.array(self._spellings.seen, pa.string()), 0
        used = np.zeros(len(classes), bool)
        split_names = pa.array([*SPLITS, None])
        remedy = None if self._kind == "lists" else self._remedy
        for found, names, (labels, splits) in self._rows.join(nodes, budget, remedy):
            rows = Labelled(found, names, classes.take(labels), split_names.take(splits))
            yield rows if remedy else self._by_node(rows, splits)
            matched += len(found)
            used[labels] = True
        if not matched:
            raise InputError(
                f"{self._rows.source} labels no node of the graph: spell names as the edges do, "
                "and splits as train, valid or test"
            )
        self.summary = {
            "nodes": matched,
            "classes": int(used.sum()),
            "unknown_nodes": self._rows.count - matched,
            "left_out": self._left_out,
        }

    def _by_node(self, rows: Labelled, splits: np.ndarray) -> Labelled:
        nodes, firsts, owners = np.unique(rows.nodes, return_index=True, return_inverse=True)
        if (torn := splits != splits[firsts][owners]).any():
            raise InputError(
                f"{self._rows.source} has {clip(rows.names[int(torn.argmax())])} in two splits: "
                "give all of a node's labels the same one"
            )
        labels = label_lists(rows.labels, owners, len(nodes))
        return Labelled(nodes, rows.names.take(firsts), labels, rows.splits.take(firsts))
