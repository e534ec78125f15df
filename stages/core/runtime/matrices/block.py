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
# Where a CPU takes a vector in two halves, a last panel that is half empty costs half.
_SHAPES = [[LANES], [LANES] * 2, [LANES] * 3, [LANES, LANES, LANES // 2]]
# One cache line is fetched in every second turn of the loop.
PREFETCH_SHIFT = 1
_READ_SOON = [ir.IntType(32)(each) for each in (0, 3, 1)]
_INDEX = ir.IntType(64)


def _add_product(builder: Any, x: Any, y: Any, total: Any) -> Any:
    return emit_call(builder, f"llvm.fmuladd.v{x.type.count}f32", x.type, x, y, total)


def _add_pair_products(builder: Any, x: Any, y: Any, total: Any) -> Any:
    """Each lane of `x` and of `y` holds two bf16 numbers."""
    if "avx512bf16" in FEATURES:
        binding.initialize_native_asmparser()
        signature = ir.FunctionType(x.type, [x.type] * 3)
        return builder.asm(signature, "vdpbf16ps $3, $2, $0", "=v,0,v,v", [total, x, y], False)
    words = ir.VectorType(WORDS.element, x.type.count)
    pairs = [builder.bitcast(each, words) for each in (x, y)]
    high = [builder.and_(each, words([-1 << 16] * words.count)) for each in pairs]
    low = [builder.shl(each, words([16] * words.count)) for each in pairs]
    for factors in (high, low):
        x, y = (builder.bitcast(each, total.type) for each in factors)
        total = _add_product(builder, x, y, total)
    return total


def _resized(builder: Any, vector: Any, lanes: int) -> Any:
    picks = ir.VectorType(WORDS.element, lanes)(list(range(lanes)))
    return builder.shuffle_vector(vector, vector, picks)


def _emit_block(
    context: Any,
    builder: Any,
    signature: Any,
    values: Any,
    lanes: list[int],
    add: Callable[..., Any],
) -> None:
    """`lanes` has the count of columns that are computed in each panel."""
    width = len(lanes)
    left, panels, out, lines = (
        context.make_array(kind)(context, builder, value)
        for kind, value in zip(signature.args[:4], values[:4], strict=True)
    )
    first_row, first_panel, row_stride, depth_stride, accumulate = values[4:9]
    rows, columns = cgutils.unpack_tuple(builder, out.shape)
    depth, last_line = builder.extract_value(panels.shape, 1), builder.sub(lines.nitems, _INDEX(1))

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
    zeros = [ir.VectorType(FLOATS.element, count)(None) for count in lanes]
    sums = {(i, j): cgutils.alloca_once_value(builder, zeros[j]) for i, j in cells}

    with cgutils.for_range(builder, depth) as loop:
        turn = builder.lshr(loop.index, _INDEX(PREFETCH_SHIFT))
        line = emit_call(builder, "llvm.smin.i64", _INDEX, turn, last_line)
        address = builder.inttoptr(builder.load(builder.gep(lines.data, [line])), lines.data.type)
        emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *_READ_SOON)
        down_left = builder.mul(loop.index, depth_stride)
        down_panel = builder.mul(loop.index, _INDEX(LANES))
        vectors = [
            emit_load(builder, element(panels, start, depth, down_panel), _INDEX(LANES))
            for start in starts
        ]
        for i, row in enumerate(block_rows):
            factor = emit_splat(builder, builder.load(element(left, row, row_stride, down_left)))
            for j, vector in enumerate(vectors):
                factors = (_resized(builder, each, lanes[j]) for each in (factor, vector))
                builder.store(add(builder, *factors, builder.load(sums[i, j])), sums[i, j])

    with builder.if_then(accumulate):
        for i, j in cells:
            before = _resized(builder, emit_load(builder, places[i, j], counts[j]), lanes[j])
            builder.store(builder.fadd(before, builder.load(sums[i, j])), sums[i, j])
    for i, j in cells:
        emit_store(
            builder, places[i, j], counts[j], _resized(builder, builder.load(sums[i, j]), LANES)
        )


@intrinsic
def multiply_block(
    _typing: Any,
    left: Any,
    panels: Any,
    out: Any,
    lines: Any,
    _first_row: Any,
    _first_panel: Any,
    _row_stride: Any,
    _depth_stride: Any,
    _accumulate: Any,
    _width: Any,
    _bf16: Any,
) -> Any:
    """Set, or add to, BLOCK_ROWS rows of `out`, in `width` columns, which is the sum of a shape.

    The arrays are contiguous, and the two strides count elements of `left`. Meanwhile it fetches
    the first of `lines`, which holds at least one address.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        asked_width, bf16 = values[9:]
        for lanes in _SHAPES:
            chosen = builder.icmp_signed("==", asked_width, _INDEX(sum(lanes)))
            with builder.if_then(chosen), builder.if_else(bf16) as branches:
                for branch, add in zip(branches, (_add_pair_products, _add_product), strict=True):
                    with branch:
                        _emit_block(context, builder, signature, values, lanes, add)

    index, flag = types.int64, types.boolean
    return types.void(
        left, panels, out, lines, index, index, index, index, flag, index, flag
    ), build
