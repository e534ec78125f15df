"""Compiled kernels: serial, free of the GIL, and cached where only this user can write."""

from collections.abc import Callable
from typing import Any

import numba.extending
from llvmlite import ir

from stages.core.runtime.kernel_cache import KernelCache

# Sums may be reordered, so that loops vectorise. NaN and infinity keep their meaning.
OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "arcp", "nsz"}}


def kernel(function: Callable[..., Any], **more_options: Any) -> Any:
    """Compile on first use. `more_options` are numba's."""
    options = {"nogil": True, **OPTIONS, **more_options}
    compiled = numba.njit(**options)(function)
    compiled._cache = KernelCache(function, options)
    return compiled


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
