"""The tables that the routes read, each with a row for every node, and made on first use.

A name like `features-2` is the mean over two hops, and `labels-out` that along the edges that leave
a node.
"""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from stages.core.graph.target import Known, Target
from stages.core.runtime.arrays import between
from stages.core.runtime.job import Progress
from stages.families.common.passes.moments import unit_rows
from stages.families.common.propagation.matrix import Matrix
from stages.families.common.propagation.workspace import Table, Workspace
from stages.families.label.design import Design
from stages.families.label.hops import Rows, means, spread, take_means
from stages.families.label.links import Links

# Each table's name, and how many of its first columns are read.
Columns = Mapping[str, int]
_KEPT_FEATURES = 0.92
# A mean of labels that weigh this share of the usual is shrunk by half.
_SHRINKAGE = 0.1


class Labelled(NamedTuple):
    """The labels that may be read. A node's fold follows from its `numbers` in the model."""

    known: Known
    numbers: np.ndarray


class Inputs:
    """`sources` make the tables that come from elsewhere: `features`, `spectral` and `sage`."""

    def __init__(
        self,
        design: Design,
        target: Target,
        links: Links,
        space: Workspace,
        sources: Mapping[str, Callable[["Inputs"], Table]],
        progress: Progress,
    ) -> None:
        self.design, self.target, self.space = design, target, space
        self._links, self._sources, self._progress = links, sources, progress
        self.matrix: Callable[[str], Matrix] = cache(partial(links.matrix, space=space))
        self._tables: dict[str, Table] = {}
        self._labelled: Labelled | None = None

    @property
    def labels(self) -> Known:
        assert self._labelled
        return self._labelled.known

    def use_labels(self, known: Known, numbers: np.ndarray | None = None) -> None:
        """`numbers` are the nodes' numbers in the model, where those differ."""
        if not self._labelled or known is not self.labels:
            self._labelled = Labelled(known, known.nodes if numbers is None else numbers)
            for name in self.design.label_tables:
                self._tables.pop(name, None)

    def reader(self, columns: Columns) -> Rows:
        """Threads may share the result."""
        tables = [(self.table(name), width) for name, width in columns.items()]
        return lambda block: np.hstack([table[block][:, :width] for table, width in tables])

    def gather(self, columns: Columns, nodes: np.ndarray) -> np.ndarray:
        return self.space.gather(sum(columns.values()), self.reader(columns), nodes)

    def table(self, name: str) -> Table:
        if name not in self._tables:
            self._progress.advance("averaging", len(self._tables), None, "tables")
            if name in self.design.label_tables:
                self._tables |= self._label_means()
            else:
                self._tables[name] = self._make(name)
        return self._tables[name]

    def _make(self, name: str) -> Table:
        if name in self._sources:
            return self._sources[name](self)
        own = {"structure": self._structure, "spread": self._spread, "directions": self._directions}
        if name in own:
            return own[name]()
        source, _, hop = name.partition("-")
        if hop in self.design.ways:
            return means(self.matrix(hop), self.table(source))
        return means(self.matrix("1"), self.table(f"{source}-{int(hop) - 1}"))

    def _structure(self) -> Table:
        design, links = self.design, self._links
        degrees = [self.matrix(way).degrees for way in design.ways]

        def rows_of(block: slice) -> np.ndarray:
            counts = [each[block] for each in degrees]
            counts.append(links.relation_counts(block, design.relations))
            return np.hstack([np.log1p(np.hstack(counts)), links.types(block, design.types)])

        return self.space.filled(design.structure_width, rows_of)

    def _spread(self) -> Table:
        """A hub's components are held back, since they reach so many nodes."""
        matrix, features, plain = self.matrix("1"), self.table("features"), self.design.plain

        def seeds(block: slice) -> np.ndarray:
            if plain == self.design.encoded:
                return features[block]
            measures, components = np.hsplit(features[block], [plain])
            return np.hstack([measures, components / np.sqrt(matrix.degrees[block] + 1)])

        return spread(matrix, self.design.encoded, seeds, _KEPT_FEATURES)

    def _directions(self) -> Table:
        """The spread components at length 1. Their length tells how well the neighbours agree."""
        table = self.table("spread")

        def rows_of(block: slice) -> np.ndarray:
            measures, components = np.hsplit(table[block], [self.design.plain])
            return np.hstack([measures, unit_rows(components.copy())])

        return self.space.filled(self.design.encoded, rows_of)

    def _label_means(self) -> dict[str, Table]:
        """The means of the labels around each node, which its own label has no part in.

        A walk of two hops leads back to its start. So the labels are dealt into folds, and travel
        in one copy for each fold, which lacks that fold's labels. A labelled node reads its own
        fold's copy, and any other node the mean of the copies.
        """
        assert self._labelled
        design, (known, numbers) = self.design, self._labelled
        count, width = design.folds, len(design.shared) + 1

        def folds_of(block: slice) -> tuple[slice, np.ndarray, np.ndarray]:
            own = between(known.nodes, block.start, block.stop)
            return own, known.nodes[own] - block.start, numbers[own] % count

        def seeds(block: slice) -> np.ndarray:
            own, rows, folds = folds_of(block)
            labels = self.target.rows(known.values[own])[:, design.shared] - design.prior
            copies = np.zeros((block.stop - block.start, count, width), np.float32)
            copies[rows] = np.column_stack([labels, np.ones(len(rows))])[:, None]
            copies[rows, folds] = 0
            return copies.reshape(len(copies), -1)

        def keep(result: Table, onward: Table | None, block: slice, sums: np.ndarray) -> None:
            _, rows, folds = folds_of(block)
            copies = sums.reshape(len(sums), count, width)
            mean = copies.mean(axis=1)
            mean[rows] = copies[rows, folds]
            weight = mean[:, -1:]
            shares = mean[:, :-1] / (weight + _SHRINKAGE * design.density)
            result[block] = np.hstack([shares, weight / (weight + design.density)])
            if onward is not None:
                onward[block] = sums

        tables = {name: self.space.new_table(width) for name in design.label_tables}
        hops = [name.partition("-")[2] for name in tables]
        current, after = (
            self.space.filled(count * width, seeds),
            self.space.new_table(count * width),
        )
        for way in design.ways[1:]:
            take_means(self.matrix(way), current, partial(keep, tables[f"labels-{way}"], None))
        for hop in filter(str.isdigit, hops):
            take_means(self.matrix("1"), current, partial(keep, tables[f"labels-{hop}"], after))
            current, after = after, current
        return tables
