"""A labels file, joined to the nodes by name."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.graph.join import NamedRows
from stages.core.graph.names import NodeNames
from stages.core.graph.node_tables import NodeRows, NodeTables
from stages.core.graph.options import SPLITS
from stages.core.runtime.arrays import pack
from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.job import Summary
from stages.core.storage.spill import Scratch
from stages.core.tables.block import is_list
from stages.core.tables.classes import Spellings, label_lists, several_labels
from stages.core.tables.parquet import open_parquet
from stages.core.tables.paths import source_name
from stages.core.tables.roles import Roles, Spec
from stages.core.tables.splits import split_number, split_numbers
from stages.core.tables.words import letters_of, refuse_twins

MAX_LABELS = 1_000_000
_NO_SPLIT = len(SPLITS)


def label_spec(text: str | None) -> Spec:
    return Spec("--label-columns", ("node", "type", "label", "split"), "node=NAME,label=NAME", text)


def take_label_and_split(roles: Roles) -> None:
    """A column that holds only the words of splits is the split, unless the label must be it."""
    roles.take_by_word("label")
    roles.take_split(roles.free if len(roles.free) + len(roles.found) > 2 else [])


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

    `given` pairs paths with their `--label-columns`. With `any_split`, a row of an unknown split is
    kept, as one with no split.
    """

    def __init__(
        self,
        given: Sequence[tuple[list[Path], str | None]],
        tables: NodeTables,
        scratch: Scratch,
        seed: int,
        kind: str = "classes",
        remedy: str = "keep one label a node",
        any_split: bool = False,
    ) -> None:
        self.source = source = source_name(given[0][0][0])
        self._rows = NamedRows(source, scratch, seed)
        self._kind, self._remedy, self._any_split = kind, remedy, any_split
        excess = InputError(
            f"{source} has more than {MAX_LABELS} distinct labels, the limit: choose the right "
            "column with --label-columns"
        )
        self._spellings = Spellings(excess, MAX_LABELS)
        self._left_out = 0
        self.has_splits = self.in_lists = False
        self.other_splits: set[str] = set()
        # The titles of the columns of labels, and the places of those that have none.
        self.titles: set[str] = set()
        self.places: dict[str, int] = {}
        self.type = pa.string()
        self.summary: Summary = {}
        for paths, spec in given:
            for roles in tables.open(paths, label_spec(spec), tables.reading.label_columns):
                self._read(rows := self._open(roles, tables))
                tables.incomplete[rows.table.source] += rows.table.counts["incomplete_rows"]
        if not tables.flags.over(tables.reading.text).exact_names and kind != "numbers":
            refuse_twins(self._spellings.seen, "classes", source)

    def _open(self, roles: Roles, tables: NodeTables) -> NodeRows:
        table = roles.table
        take_label_and_split(roles)
        tables.take_keys(roles)
        others = [index for index in roles.free if index not in table.keys]
        may_be_split = not table.has_header and len(others) == 2 and "split" not in roles.found
        if may_be_split and max(map(split_number, table.sample[others[1]])) >= 0:
            roles.found["split"] = others.pop()
        details = tables.details(roles) + roles.having(lambda title: letters_of(title) == "title")
        others = [index for index in others if index not in details] or others
        if "label" not in roles.found and len(others) != 1:
            raise roles.doubt("they do not tell which is the label")
        label = roles.found.setdefault("label", others[0] if others else 0)
        self.has_splits |= "split" in roles.found
        if table.titles[label]:
            self.titles.add(table.titles[label])
        else:
            self.places[table.source] = label
        return tables.rows(
            roles, {r: roles.found[r] for r in ("label", "split") if r in roles.found}
        )

    def _read(self, rows: NodeRows) -> None:
        for block in rows.blocks():
            in_lists = is_list(block["label"].type)
            self.in_lists |= in_lists
            if self._kind == "lists" and in_lists:
                # A missing list is a node that is not labelled, and an empty one has no label.
                given = block["label"].is_valid().to_numpy(False)
                self._left_out += int((~given).sum())
                if not len(block := block.filter(given).each("label")[0]):
                    continue
            elif in_lists:
                raise several_labels(block.source, self._remedy)
            labels, self.type = block.text("label"), block["label"].type
            splits = np.full(len(block), _NO_SPLIT, np.int8)
            if "split" in block:
                splits = split_numbers(block)
                self.other_splits.update(
                    block.text("split").filter(splits < 0).unique()[:10].to_pylist()
                )
            if self._any_split:
                splits[splits < 0] = _NO_SPLIT
            usable = (splits >= 0) & (in_lists | pc.not_equal(labels, "").to_numpy(False))
            self._left_out += int((~usable).sum())
            if not len(block := block.filter(usable)):
                continue
            labels = labels.filter(usable)
            if self._kind == "numbers":
                labels = pc.cast(block.numbers("label", np.float64), pa.string())
            columns = [self._spellings.number(labels), splits[usable]]
            for names, node_type, own in rows.by_type(block, columns):
                self._rows.add(names, node_type, own)

    def join(self, nodes: NodeNames, budget: int) -> Iterator[Labelled]:
        """The labelled nodes, in their order. At the end `summary` is set."""
        classes, matched, labelled = pa.array(self._spellings.seen, pa.string()), 0, 0
        used = np.zeros(len(classes), bool)
        split_names = pa.array([*SPLITS, None])
        remedy = None if self._kind == "lists" else self._remedy
        for found, names, (labels, splits) in self._rows.join(nodes, budget, remedy):
            rows = Labelled(found, names, classes.take(labels), split_names.take(splits))
            yield (rows := rows if remedy else self._by_node(rows, labels, splits))
            matched, labelled = matched + len(found), labelled + len(rows.nodes)
            used[labels] = True
        if not matched:
            raise InputError(
                f"{self.source} labels no node of the graph: spell names as the edges do, "
                "and splits as train, valid or test"
            )
        self.summary = {
            "nodes": labelled,
            "classes": int(used.sum()),
            "unknown_nodes": self._rows.count - matched,
            "left_out": self._left_out,
        }

    def _by_node(self, rows: Labelled, numbers: np.ndarray, splits: np.ndarray) -> Labelled:
        nodes, firsts, owners = np.unique(rows.nodes, return_index=True, return_inverse=True)
        if (torn := splits != splits[firsts][owners]).any():
            raise InputError(
                f"{self.source} has {clip(rows.names[int(torn.argmax())])} in two splits: "
                "give all of a node's labels the same one"
            )
        distinct = np.unique(pack(owners, numbers), return_index=True)[1]
        labels = label_lists(rows.labels.take(distinct), owners[distinct], len(nodes))
        return Labelled(nodes, rows.names.take(firsts), labels, rows.splits.take(firsts))
