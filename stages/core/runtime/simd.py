"""SIMD vectors as values in kernels, as wide as the CPU's registers.

LLVM's own vectoriser leaves a row's last elements to a scalar loop, which for 100 floats takes
longer than the rest. Here a row ends in one masked vector:

    for k in range(0, dim, LANES):
        store(out, k, dim, load(x, k, dim) * 2)

A number beside a vector stands for itself in every lane.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, codegen, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

# What numba compiles for, which NUMBA_CPU_NAME and NUMBA_CPU_FEATURES can make less than the host.
_TARGET = numba.config.CPU_FEATURES
FEATURES = {
    each[1:]
    for each in (codegen.get_host_cpu_features() if _TARGET is None else _TARGET).split(",")
    if each.startswith("+")
}
LANES = 16 if "avx512f" in FEATURES else 8 if "avx" in FEATURES else 4
CACHE_LINE = 64

_WORD = ir.IntType(32)
_ELEMENTS = {types.float32: ir.FloatType(), types.int32: _WORD, types.boolean: ir.IntType(1)}
FLOATS, WORDS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_WORD, LANES)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(_ELEMENTS[vector.dtype], LANES))


def aligned_zeros(shape: tuple[int, ...], dtype: type = np.float32) -> np.ndarray:
    """An array that starts a cache line, and shares none with another."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 2 * CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def emit_call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def emit_splat(builder: Any, scalar: Any) -> Any:
    empty = ir.VectorType(scalar.type, LANES)(ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(empty, scalar, _WORD(0)), empty, WORDS(0))


def _emit_mask(builder: Any, count: Any) -> Any:
    """The first `count` lanes."""
    lanes = WORDS(list(range(LANES)))
    return builder.icmp_signed("<", lanes, emit_splat(builder, builder.trunc(count, _WORD)))


def _emit_access(
    builder: Any, count: Any, whole: Callable[[], Any], part: Callable[[], Any]
) -> None:
    """Masks are free with AVX-512. Elsewhere they are slow, and kept for a row's last vector."""
    if isinstance(count, ir.Constant) and count.constant >= LANES:
        whole()
    elif "avx512f" in FEATURES:
        part()
    else:
        is_whole = builder.icmp_signed(">=", count, count.type(LANES))
        with builder.if_else(is_whole, likely=True) as (then, otherwise):
            with then:
                whole()
            with otherwise:
                part()


def emit_load(builder: Any, address: Any, count: Any) -> Any:
    """Up to `count` floats, and then zeros."""
    pointer, result = (
        builder.bitcast(address, FLOATS.as_pointer()),
        cgutils.alloca_once(builder, FLOATS),
    )

    def part() -> None:
        arguments = pointer, _WORD(4), _emit_mask(builder, count), FLOATS(None)
        name = f"llvm.masked.load.v{LANES}f32.p0"
        builder.store(emit_call(builder, name, FLOATS, *arguments), result)

    _emit_access(
        builder, count, lambda: builder.store(builder.load(pointer, align=4), result), part
    )
    return builder.load(result)


def emit_store(builder: Any, address: Any, count: Any, value: Any) -> None:
    pointer = builder.bitcast(address, FLOATS.as_pointer())

    def part() -> None:
        arguments = value, pointer, _WORD(4), _emit_mask(builder, count)
        emit_call(builder, f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), *arguments)

    _emit_access(builder, count, lambda: builder.store(value, pointer, align=4), part)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, dtype: Any) -> Any:
    if isinstance(kind, Vector):
        return value
    return emit_splat(builder, context.cast(builder, value, kind, dtype))


def _is_row(array: Any) -> bool:
    contiguous = isinstance(array, types.Array) and (array.ndim, array.layout) == (1, "C")
    return contiguous and array.dtype in (types.float32, types.int32)


def _place(context: Any, builder: Any, row: Any, arguments: Any) -> tuple[Any, Any]:
    """The address of `row[start]`, and how many elements there are before `stop`."""
    array, start, stop = arguments[:3]
    data = context.make_array(row)(context, builder, array).data
    return builder.gep(data, [start]), builder.sub(stop, start)


@intrinsic
def load(_typing: Any, row: Any, _start: Any, _stop: Any) -> Any:
    """The first LANES elements of `row[start:stop]`, and zeros for any that it lacks."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats = emit_load(builder, *_place(context, builder, row, arguments))
        return builder.bitcast(floats, context.get_value_type(signature.return_type))

    return (Vector(row.dtype)(row, types.int64, types.int64), build) if _is_row(row) else None


@intrinsic
def store(_typing: Any, row: Any, _start: Any, _stop: Any, value: Any) -> Any:
    """Set the first LANES elements of `row[start:stop]`, or as many as it has."""

    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        vector = _as_vector(context, builder, arguments[3], value, row.dtype)
        place = _place(context, builder, row, arguments)
        emit_store(builder, *place, builder.bitcast(vector, FLOATS))

    return (types.void(row, types.int64, types.int64, value), build) if _is_row(row) else None


@intrinsic
def add_to(_typing: Any, row: Any, _start: Any, _stop: Any, _value: Any) -> Any:
    """Add a vector to the elements that `store` would set."""

    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        place = _place(context, builder, row, arguments)
        emit_store(builder, *place, builder.fadd(emit_load(builder, *place), arguments[3]))

    return (types.void(row, types.int64, types.int64, _REAL), build) if _is_row(row) else None


@intrinsic
def where(_typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """Choose as `numpy.where` does. `otherwise` is a vector."""

    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        first = _as_vector(context, builder, arguments[1], chosen, otherwise.dtype)
        return builder.select(arguments[0], first, arguments[2])

    return otherwise(mask, chosen, otherwise), build


def _unary(takes: Any, gives: Any, emit: Callable[[Any, Any], Any]) -> Any:
    def typer(_typing: Any, _value: Any) -> Any:
        return gives(takes), lambda _, builder, __, arguments: emit(builder, arguments[0])

    return intrinsic(typer)


def _lanewise(name: str) -> Any:
    full_name = f"llvm.{name}.v{LANES}f32"
    return _unary(_REAL, _REAL, lambda builder, x: emit_call(builder, full_name, FLOATS, x))


def _reduction(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        span = LANES
        while span := span // 2:
            partners = WORDS([lane ^ span for lane in range(LANES)])
            x = combine(builder, x, builder.shuffle_vector(x, x, partners))
        return builder.extract_element(x, _WORD(0))

    return _unary(_REAL, types.float32, emit)


def _emit_larger(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", x, y), x, y)


_REAL, _BITS = Vector(types.float32), Vector(types.int32)
splat = _unary(types.float32, _REAL, emit_splat)
bits_of = _unary(_REAL, _BITS, lambda builder, x: builder.bitcast(x, WORDS))
floats_of = _unary(_BITS, _REAL, lambda builder, x: builder.bitcast(x, FLOATS))
sqrt, floor, log, magnitude = map(_lanewise, ("sqrt", "floor", "log", "fabs"))
lane_sum, lane_max = _reduction(ir.IRBuilder.fadd), _reduction(_emit_larger)


def _define(function: Any, dtypes: tuple[Any, ...], emit: Any, gives_mask: bool = False) -> None:
    """Let kernels apply `function` to two vectors of one of `dtypes`, or a vector and a number."""

    def vector_among(*kinds: Any) -> Any:
        vectors = {kind for kind in kinds if isinstance(kind, Vector)}
        return vectors.pop() if len(vectors) == 1 else None

    def typer(left: Any, right: Any) -> Any:
        if (vector := vector_among(left, right)) and vector.dtype in dtypes:
            return Vector(types.boolean) if gives_mask else vector
        return None

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        dtype = vector_among(*signature.args).dtype
        pairs = zip(arguments, signature.args, strict=True)
        operands = [_as_vector(context, builder, *pair, dtype) for pair in pairs]
        return (emit[dtypes.index(dtype)] if isinstance(emit, tuple) else emit)(builder, *operands)

    type_callable(function)(lambda _: typer)
    for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *kinds)(build)


_IR, _FLOAT, _INT = ir.IRBuilder, types.float32, types.int32
_define(operator.add, (_FLOAT, _INT), (_IR.fadd, _IR.add))
_define(operator.iadd, (_FLOAT,), _IR.fadd)
_define(operator.sub, (_FLOAT,), _IR.fsub)
_define(operator.mul, (_FLOAT,), _IR.fmul)
_define(operator.truediv, (_FLOAT,), _IR.fdiv)
_define(operator.lshift, (_INT,), _IR.shl)
_define(operator.rshift, (_INT,), _IR.lshr)
_define(operator.or_, (_INT, types.boolean), _IR.or_)
_define(operator.eq, (_INT,), lambda builder, x, y: builder.icmp_signed("==", x, y), True)
_define(operator.lt, (_FLOAT,), lambda builder, x, y: builder.fcmp_ordered("<", x, y), True)
