"""The innermost loop of a matrix product: a block of the result that stays in registers."""

import platform
from collections.abc import Callable
from itertools import product
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from stages.core.runtime.simd import (
    FEATURES,
    FLOATS,
    LANES,
    WORDS,
    emit_call,
    emit_load,
    emit_splat,
    emit_store,
)

# A block's sums, a vector from each of its panels and one factor must all fit the registers.
_REGISTERS = 32 if "avx512f" in FEATURES or platform.machine() == "aarch64" else 16
BLOCK_PANELS = 3
BLOCK_ROWS = _REGISTERS // (BLOCK_PANELS + 1)
_INDEX = ir.IntType(64)


def _add_product(builder: Any, x: Any, y: Any, total: Any) -> Any:
    return emit_call(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, x, y, total)


def _add_pair_products(builder: Any, x: Any, y: Any, total: Any) -> Any:
    """Each lane of `x` and of `y` holds two bf16 numbers."""
    if "avx512bf16" in FEATURES:
        binding.initialize_native_asmparser()
        signature = ir.FunctionType(FLOATS, [FLOATS] * 3)
        return builder.asm(signature, "vdpbf16ps $3, $2, $0", "=v,0,v,v", [total, x, y], False)
    words = [builder.bitcast(each, WORDS) for each in (x, y)]
    high = [builder.and_(each, WORDS([-1 << 16] * LANES)) for each in words]
    low = [builder.shl(each, WORDS([16] * LANES)) for each in words]
    for factors in (high, low):
        x, y = (builder.bitcast(each, FLOATS) for each in factors)
        total = _add_product(builder, x, y, total)
    return total


def _emit_block(
    context: Any, builder: Any, signature: Any, values: Any, width: int, add: Callable[..., Any]
) -> None:
    left, panels, out = (
        context.make_array(kind)(context, builder, value)
        for kind, value in zip(signature.args[:3], values[:3], strict=True)
    )
    first_row, first_panel, row_stride, depth_stride, accumulate = values[3:8]
    rows, columns = cgutils.unpack_tuple(builder, out.shape)
    depth = builder.extract_value(panels.shape, 1)

    def element(array: Any, index: Any, stride: Any, offset: Any) -> Any:
        return builder.gep(array.data, [builder.add(builder.mul(index, stride), offset)])

    # Past the last row, a block computes that row again, and stores the same values twice.
    last_row = builder.sub(rows, _INDEX(1))
    block_rows = [
        emit_call(builder, "llvm.smin.i64", _INDEX, builder.add(first_row, _INDEX(i)), last_row)
        for i in range(BLOCK_ROWS)
    ]
    starts = [builder.mul(builder.add(first_panel, _INDEX(j)), _INDEX(LANES)) for j in range(width)]
    counts = [_INDEX(LANES)] * (width - 1) + [builder.sub(columns, starts[-1])]
    cells = list(product(range(BLOCK_ROWS), range(width)))
    places = {(i, j): element(out, block_rows[i], columns, starts[j]) for i, j in cells}
    sums = {cell: cgutils.alloca_once_value(builder, FLOATS(None)) for cell in cells}

    with cgutils.for_range(builder, depth) as loop:
        down_left = builder.mul(loop.index, depth_stride)
        down_panel = builder.mul(loop.index, _INDEX(LANES))
        vectors = [
            emit_load(builder, element(panels, start, depth, down_panel), _INDEX(LANES))
            for start in starts
        ]
        for i, row in enumerate(block_rows):
            factor = emit_splat(builder, builder.load(element(left, row, row_stride, down_left)))
            for j, vector in enumerate(vectors):
                builder.store(add(builder, factor, vector, builder.load(sums[i, j])), sums[i, j])

    with builder.if_then(accumulate):
        for i, j in cells:
            before = emit_load(builder, places[i, j], counts[j])
            builder.store(builder.fadd(before, builder.load(sums[i, j])), sums[i, j])
    for i, j in cells:
        emit_store(builder, places[i, j], counts[j], builder.load(sums[i, j]))


@intrinsic
def multiply_block(
    _typing: Any,
    left: Any,
    panels: Any,
    out: Any,
    _first_row: Any,
    _first_panel: Any,
    _row_stride: Any,
    _depth_stride: Any,
    _accumulate: Any,
    _width: Any,
    _bf16: Any,
) -> Any:
    """Set, or add to, BLOCK_ROWS rows of `out`, in the columns of `width` panels.

    All three arrays are contiguous, and the two strides count elements of `left`.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        asked_width, bf16 = values[8:]
        for width in range(1, BLOCK_PANELS + 1):
            chosen = builder.icmp_signed("==", asked_width, _INDEX(width))
            with builder.if_then(chosen), builder.if_else(bf16) as branches:
                for branch, add in zip(branches, (_add_pair_products, _add_product), strict=True):
                    with branch:
                        _emit_block(context, builder, signature, values, width, add)

    index, flag = types.int64, types.boolean
    return types.void(left, panels, out, index, index, index, index, flag, index, flag), build
