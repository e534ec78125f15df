"""Nodes with their new vectors, in the columns that `gemb export` writes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.graph.graph import Vocabulary
from stages.core.runtime.job import Summary
from stages.core.tables.vectors import Block


@dataclass(frozen=True)
class Embedded:
    """First come some `nodes` of the vocabulary, and then others, which have `names` and `types`.

    `vectors` gives a slice of the rows, and `counts` are for the summary.
    """

    vocabulary: Vocabulary
    nodes: np.ndarray
    names: pa.Array
    types: np.ndarray
    trained: np.ndarray
    vectors: Callable[[slice], np.ndarray]
    counts: Summary

    def blocks(self, rows: int) -> Iterator[Block]:
        """There is at least one block, which may be empty."""
        for start in range(0, max(1, len(self.trained)), rows):
            block = slice(start, start + rows)
            yield Block(self._labels(block), self.vectors(block))

    def untrained(self, rows: int) -> Iterator[pa.RecordBatch]:
        for start in range(0, len(self.trained), rows):
            labels = self._labels(slice(start, start + rows))
            yield pa.record_batch(labels).filter(pc.invert(labels["trained"]))

    def _labels(self, block: slice) -> dict[str, pa.Array]:
        rest = slice(*(max(0, row - len(self.nodes)) for row in (block.start, block.stop)))
        names, types = self.names[rest], self.vocabulary.types.spelt(self.types[rest])
        others = {"node": names, "name": pa.nulls(len(names), pa.string())}
        labels = {
            title: pa.concat_arrays([column, others.get(title, types)])
            for title, column in self.vocabulary.names.describe(self.nodes[block]).items()
        }
        return {**labels, "trained": pa.array(self.trained[block])}
