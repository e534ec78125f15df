"""Compiled kernels: serial, free of the GIL, and cached where only this user can write."""

import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from llvmlite import ir


def _private_cache() -> str:
    """numba's cache holds pickles, and cron jobs may have a read-only home."""
    home = os.environ.get("XDG_CACHE_HOME") or Path("~/.cache")
    for folder in (Path(home, "gemb"), Path(tempfile.gettempdir(), f"gemb-cache-{os.getuid()}")):
        with suppress(OSError, RuntimeError):
            folder = folder.expanduser()
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = folder.lstat()
            private = stat.S_ISDIR(status.st_mode) and not status.st_mode & 0o022
            if private and status.st_uid == os.getuid() and os.access(folder, os.W_OK):
                return str(folder)
    return tempfile.mkdtemp(prefix="gemb-cache-")


if "NUMBA_CACHE_DIR" not in os.environ:
    os.environ["NUMBA_CACHE_DIR"] = _private_cache()

import numba.extending  # noqa: E402

# Sums may be reordered, so that loops vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use. Kernels that call each other must share a file, for the cache."""
    return numba.njit(nogil=True, cache=True, error_model="numpy", fastmath=_FAST_MATH)(function)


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
