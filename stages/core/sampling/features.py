"""The nodes' features, quantized once into a mapped scratch file."""

from dataclasses import dataclass, replace

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.stored_features import ColumnSums, StoredFeatures
from stages.core.runtime.errors import InputError
from stages.core.runtime.feature_rows import Matrix
from stages.core.runtime.job import Progress
from stages.core.sampling.options import DTYPES
from stages.core.storage.spill import Scratch

_FP16_EXPONENT = 15
_OFFSET_SPREADS = 4
_DENSE_SHARE = 0.9


def quantize(rows: Matrix, dtype: str) -> tuple[np.ndarray, np.ndarray]:
    """(values, scales), where a row is about its values times its scale."""
    if dtype == "fp32":
        return rows.values, np.ones(len(rows), np.float32)
    lengths, largest = np.diff(rows.starts), np.zeros(len(rows), np.float32)
    largest[lengths > 0] = np.maximum.reduceat(np.abs(rows.values), rows.starts[:-1][lengths > 0])
    if dtype == "int8":
        scales = np.maximum(largest / np.float32(127), np.finfo(np.float32).tiny)
        return np.rint(rows.values / scales.repeat(lengths)).astype(np.int8), scales
    # A power of two costs no digits, and keeps every row within fp16's range.
    scales = np.ldexp(np.float32(1), np.maximum(np.frexp(largest)[1] - _FP16_EXPONENT, -126))
    return (rows.values / scales.repeat(lengths)).astype(np.float16), scales


@dataclass(frozen=True)
class Features:
    rows: Matrix
    scales: np.ndarray
    columns: ColumnSums
    max_error: float
    relative_error: float

    @classmethod
    def build(cls, graph: Graph, dtype: str, scratch: Scratch, progress: Progress) -> "Features":
        if not (features := StoredFeatures.of(graph)):
            raise InputError(
                f"{graph.path} has no features to sample: give `gemb partition` --features, which "
                "may be a MODEL of the same graph"
            )
        original, columns = features.mapped(), ColumnSums(features.width)
        stored = scratch.reserve(original.values.shape, np.dtype(DTYPES[dtype]))
        stored_scales = scratch.reserve((features.nodes,), np.dtype(np.float32))
        worst = errors = 0.0
        for start, rows in features.blocks():
            values, scales = quantize(rows, dtype)
            scratch.write(stored_scales, scales, start)
            columns.add(rows)
            if dtype != "fp32":
                scratch.write(stored, values, int(original.starts[start]))
                error = (
                    values * scales.astype(np.float64).repeat(np.diff(rows.starts)) - rows.values
                )
                worst = max(worst, float(np.abs(error).max(initial=0)))
                errors += float(error @ error)
            progress.advance("quantizing", start + len(rows), features.nodes, "nodes")
        table = original if dtype == "fp32" else replace(original, values=scratch.mapped(stored))
        relative = float(np.sqrt(errors / (columns.squares.sum() or 1)))
        return cls(table, scratch.mapped(stored_scales), columns, worst, relative)

    @property
    def offset_columns(self) -> list[list[float]]:
        """Each column that is all but never 0, and whose values lie close together far from it.

        Years are an example. A row has the column's number, mean and standard deviation.
        """
        sums, counts = self.columns, np.maximum(self.columns.counts, 1)
        means = sums.sums / counts
        spreads = np.sqrt(np.maximum(sums.squares / counts - means**2, 0))
        # A constant column can seem to vary, by the rounding of these sums.
        narrow = (spreads < np.abs(means) / _OFFSET_SPREADS) & (spreads > np.abs(means) * 1e-6)
        columns = np.flatnonzero(narrow & (sums.counts > _DENSE_SHARE * sums.filled_rows))
        return np.column_stack([columns, means[columns], spreads[columns]]).tolist()
