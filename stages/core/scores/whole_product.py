"""The product of a row of int16 and a row of int8, in the CPU's widest instructions."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from stages.core.runtime.simd import emit_call

# The rows' length must be a multiple of this.
STRIDE = 64
_WORD = ir.IntType(32)
_TERMS, _SUMS = ir.VectorType(_WORD, STRIDE), ir.VectorType(_WORD, STRIDE // 2)


@intrinsic
def whole_product(_typing: Any, left: Any, right: Any) -> Any:
    """Adjacent terms are added first, since x86 and ARM do that as they multiply."""

    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        kinds = zip((left, right), arguments, strict=True)
        rows = [context.make_array(kind)(context, builder, value) for kind, value in kinds]
        total, size = cgutils.alloca_once_value(builder, _SUMS(None)), rows[1].nitems

        def widened(row: Any, bits: int, start: Any) -> Any:
            vector = ir.VectorType(ir.IntType(bits), STRIDE)
            address = builder.bitcast(builder.gep(row.data, [start]), vector.as_pointer())
            return builder.sext(builder.load(address, align=1), _TERMS)

        with cgutils.for_range_slice(builder, size.type(0), size, size.type(STRIDE)) as (start, _):
            terms = builder.mul(widened(rows[0], 16, start), widened(rows[1], 8, start))
            even, odd = (
                builder.shuffle_vector(terms, terms, _SUMS(list(range(first, STRIDE, 2))))
                for first in (0, 1)
            )
            builder.store(builder.add(builder.load(total), builder.add(even, odd)), total)
        name = f"llvm.vector.reduce.add.v{STRIDE // 2}i32"
        return emit_call(builder, name, _WORD, builder.load(total))

    expected = types.int16[::1], types.int8[::1]
    return (types.int32(left, right), build) if (left, right) == expected else None
