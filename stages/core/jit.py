"""Compiled kernels: serial, free of the GIL, and cached where only this user can write."""

import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any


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


def intrinsic(function: Callable[..., Any]) -> Any:
    """A function of kernels that is written in LLVM's instructions."""
    return numba.extending.intrinsic(function)
