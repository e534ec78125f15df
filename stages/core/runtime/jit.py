"""Compiled kernels: serial, free of the GIL, and cached where only this user can write."""

from collections.abc import Callable
from typing import Any

import numba.extending
from llvmlite import ir

from stages.core.runtime.cache import private_folder

# Sums may be reordered, so that loops vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use. Kernels that call each other must share a file, for the cache."""
    users_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = users_folder or private_folder()
    try:
        return numba.jit(function, nogil=True, cache=True, error_model="numpy", fastmath=_FAST_MATH)
    finally:
        numba.config.CACHE_DIR = users_folder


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
