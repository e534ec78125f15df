"""Matrix products in fp32 or bf16, for matrices that fit the cache.

BLAS would copy both factors at every call. Here the right one is packed once, into panels of
LANES columns, and serves many left ones, which are read where they lie. For bf16, each number is
rounded and shares 32 bits with the one that is half of the summed axis further on.
"""

import numpy as np

from stages.core.runtime.jit import inner, shaped
from stages.core.runtime.matrices.block import (
    BLOCK_PANELS,
    BLOCK_ROWS,
    PREFETCH_SHIFT,
    multiply_block,
)
from stages.core.runtime.matrices.lookahead import Lookahead
from stages.core.runtime.simd import FEATURES, LANES, aligned_zeros, bits_of, floats_of, load, store


def cpu_gains_from_bf16() -> bool:
    """AMD's cores, the ones with SSE4a, do twice the work in a bf16 instruction at the same rate.

    Intel's issue it at half of the fp32 rate or less.
    """
    return {"avx512bf16", "sse4a"} <= FEATURES


def new_panels(depth: int, columns: int, bf16: bool) -> np.ndarray:
    return aligned_zeros((-(-columns // LANES), -(-depth // 2) if bf16 else depth, LANES))


@inner
def _pair_shape(matrix: np.ndarray, along_rows: bool) -> tuple[int, int]:
    rows, columns = matrix.shape
    return (rows, (columns + 1) // 2) if along_rows else ((rows + 1) // 2, columns)


@inner
def _pair_up(matrix: np.ndarray, along_rows: bool, pairs: np.ndarray) -> None:
    (rows, columns), (height, width) = matrix.shape, pairs.shape
    for i in range(height):
        first, out = matrix[i], pairs[i]
        if along_rows:
            second, partners = first[width:], columns - width
        else:
            second, partners = matrix[min(height + i, rows - 1)], width * (height + i < rows)
        for k in range(0, width, LANES):
            low = (bits_of(load(first, k, width)) + 0x8000) >> 16
            high = (bits_of(load(second, k, partners)) + 0x8000) >> 16
            store(out, k, width, floats_of(low | high << 16))


@inner
def pack(
    right: np.ndarray, transposed: bool, bf16: bool, scratch: np.ndarray, panels: np.ndarray
) -> None:
    """Prepare `right`, or its transpose, as the right factor of products."""
    if bf16:
        pairs = shaped(scratch, _pair_shape(right, transposed))
        _pair_up(right, transposed, pairs)
        right = pairs
    rows, columns = right.shape
    for panel in range(len(panels)):
        out, first = panels[panel], panel * LANES
        if transposed:
            for lane in range(min(LANES, rows - first)):
                row = right[first + lane]
                for k in range(columns):
                    out[k, lane] = row[k]
        else:
            for k in range(rows):
                store(out[k], 0, LANES, load(right[k], first, columns))


@inner
def multiply(
    left: np.ndarray,
    transposed: bool,
    panels: np.ndarray,
    bf16: bool,
    scratch: np.ndarray,
    accumulate: bool,
    out: np.ndarray,
    lookahead: Lookahead,
) -> None:
    """Set `out` to, or add to it, the product of `left` or its transpose and a packed factor."""
    if bf16:
        pairs = shaped(scratch, _pair_shape(left, not transposed))
        _pair_up(left, not transposed, pairs)
        left = pairs
    row_stride, depth_stride = (1, left.shape[1]) if transposed else (left.shape[1], 1)
    panel, fetched, asked = len(panels), lookahead.span[0], lookahead.span[1]
    while panel:
        # A block of one panel spends as long on loads as on products, so 4 are taken as 2 and 2.
        taken = 2 if panel == BLOCK_PANELS + 1 else min(panel, BLOCK_PANELS)
        panel, width = panel - taken, taken * LANES
        if taken == BLOCK_PANELS and out.shape[1] - panel * LANES <= width - LANES // 2:
            width -= LANES // 2
        for row in range(0, len(out), BLOCK_ROWS):
            lines = lookahead.lines[fetched : asked + 1]
            fetched = min(asked, fetched + (panels.shape[1] >> PREFETCH_SHIFT))
            multiply_block(
                left,
                panels,
                out,
                lines,
                row,
                panel,
                row_stride,
                depth_stride,
                accumulate,
                width,
                bf16,
            )
    lookahead.span[0] = fetched
