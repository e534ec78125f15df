"""Compiled kernels: serial, free of the GIL, and cached where only this user can write."""

from collections.abc import Callable
from typing import Any

import numba.extending
from llvmlite import ir

from stages.core.runtime.compiler import InnerCompiler, LeanCompiler
from stages.core.runtime.kernel_cache import KernelCache

# Sums may be reordered, so that loops vectorise. NaN and infinity keep their meaning.
OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "arcp", "nsz"}}


def kernel(function: Callable[..., Any], **more_options: Any) -> Any:
    """Compile on first use. `more_options` are numba's."""
    options = {"nogil": True, **OPTIONS, **more_options}
    compiled = numba.njit(**options)(function)
    compiled._cache = KernelCache(function, options)
    return compiled


def lean_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that makes no array. It counts no references, which threads would contend for."""
    return kernel(function, _nrt=False, pipeline_class=LeanCompiler)


def inner(function: Callable[..., Any]) -> Any:
    """A part of lean kernels. Python cannot call it, which makes it much quicker to compile."""
    unwrapped = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    options = {"_nrt": False, "pipeline_class": InnerCompiler, **unwrapped, **OPTIONS}
    return numba.extending.register_jitable(**options)(function)


@numba.extending.intrinsic
def prefetch(_context: Any, array: Any, _index: Any) -> Any:
    """Start loading element `index` of a contiguous array. It can never fault."""

    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address, word = builder.gep(data, [arguments[1]]), ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], signature)
        builder.call(function, [address, word(0), word(3), word(1)])

    return numba.types.void(array, numba.types.int64), build


@numba.extending.intrinsic
def shaped(_context: Any, flat: Any, shape: Any) -> Any:
    """The start of a contiguous array, seen in another shape. Nothing checks that it is enough."""
    result = flat.copy(ndim=len(shape))
    sizes = numba.types.UniTuple(numba.types.int64, len(shape))

    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        source = context.make_array(flat)(context, builder, arguments[0])
        lengths = [builder.extract_value(arguments[1], axis) for axis in range(len(shape))]
        strides = [source.itemsize]
        for length in lengths[:0:-1]:
            strides.insert(0, builder.mul(strides[0], length))
        view = context.make_array(result)(context, builder)
        context.populate_array(
            view,
            data=source.data,
            shape=lengths,
            strides=strides,
            itemsize=source.itemsize,
            meminfo=None,
        )
        return view._getvalue()

    return result(flat, sizes), build
