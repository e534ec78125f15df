"""The nodes' features, quantized once into a mapped scratch file."""

from dataclasses import dataclass

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Progress
from stages.core.sampling.options import DTYPES
from stages.core.storage.spill import Scratch

_BLOCK_FLOATS = 1 << 19
_FP16_EXPONENT = 15
_OFFSET_SPREADS = 4
_DENSE_SHARE = 0.9


def quantize(rows: np.ndarray, dtype: str) -> tuple[np.ndarray, np.ndarray]:
    """(values, scales), where a row is about its values times its scale."""
    if dtype == "fp32":
        return rows, np.ones(len(rows), np.float32)
    largest = np.abs(rows).max(axis=1)
    if dtype == "int8":
        scales = np.maximum(largest / np.float32(127), np.finfo(np.float32).tiny)
        return np.rint(rows / scales[:, None]).astype(np.int8), scales
    # A power of two costs no digits, and keeps every row within fp16's range.
    scales = np.ldexp(np.float32(1), np.maximum(np.frexp(largest)[1] - _FP16_EXPONENT, -126))
    return (rows / scales[:, None]).astype(np.float16), scales


@dataclass(frozen=True)
class Features:
    """`typical` is the root mean square of each column's values that are not 0.

    `offset_columns` has the number, mean and standard deviation of each column that is all but
    never 0, and whose values lie close together far from it, as years do.
    """

    values: np.ndarray
    scales: np.ndarray
    typical: np.ndarray
    offset_columns: list[list[float]]
    max_error: float
    relative_error: float

    @classmethod
    def build(cls, graph: Graph, dtype: str, scratch: Scratch, progress: Progress) -> "Features":
        if "features" not in graph.artifact.files:
            raise InputError(
                f"{graph.path} has no features to sample: give `gemb partition` --features, which "
                "may be a MODEL of the same graph"
            )
        with graph.reader("features") as reader:
            nodes, width = reader.shape
            stored = scratch.reserve(reader.shape, np.dtype(DTYPES[dtype]))
            stored_scales = scratch.reserve((nodes,), np.dtype(np.float32))
            squares, counts, worst, errors = np.zeros(width), np.zeros(width), 0.0, 0.0
            sums, filled_rows = np.zeros(width), 0
            step = max(1, _BLOCK_FLOATS // width)
            for start in range(0, nodes, step):
                rows = reader.read(start, min(nodes, start + step))
                values, scales = quantize(rows, dtype)
                scratch.write(stored_scales, scales, start)
                squares += np.einsum("ij,ij->j", rows, rows, dtype=np.float64)
                counts += np.count_nonzero(rows, axis=0)
                sums += rows.sum(axis=0, dtype=np.float64)
                filled_rows += int(rows.any(axis=1).sum())
                if dtype != "fp32":
                    scratch.write(stored, values, start)
                    error = np.abs(values * scales[:, None].astype(np.float64) - rows).ravel()
                    worst, errors = max(worst, float(error.max())), errors + float(error @ error)
                progress.advance("quantizing", start + len(rows), nodes, "nodes")
        original = np.asarray(np.load(graph.checked("features"), mmap_mode="r"))
        table = original if dtype == "fp32" else scratch.mapped(stored)
        typical = np.sqrt(squares / np.maximum(counts, 1)).astype(np.float32)
        relative = float(np.sqrt(errors / (squares.sum() or 1)))
        offset = _offset_columns(sums, squares, counts, filled_rows)
        return cls(table, scratch.mapped(stored_scales), typical, offset, worst, relative)


def _offset_columns(
    sums: np.ndarray, squares: np.ndarray, counts: np.ndarray, filled_rows: int
) -> list[list[float]]:
    means = sums / np.maximum(counts, 1)
    spreads = np.sqrt(np.maximum(squares / np.maximum(counts, 1) - means**2, 0))
    # A constant column can seem to vary, by the rounding of these sums.
    narrow = (spreads < np.abs(means) / _OFFSET_SPREADS) & (spreads > np.abs(means) * 1e-6)
    columns = np.flatnonzero(narrow & (counts > _DENSE_SHARE * filled_rows))
    return np.column_stack([columns, means[columns], spreads[columns]]).tolist()
