"""Compiled kernels on disk, in place of numba's own cache.

That one finds code by a number in an index, so after a failed or a racing write it can load
another version's code. Here a file's path is a digest of all that the code depends on, and its
content has a checksum. Whatever cannot be read is compiled again.
"""

import inspect
import os
import pickle
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import xxhash
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from stages.core.runtime.cache import private_folder

_UNUSED_SECONDS = 30 * 86400
_CHECKSUM_BYTES = 8
_COMPILES_CODE = re.compile(rb"^(from|import) .*\b(numba|llvmlite|jit|simd)\b", re.MULTILINE)


def _digest(*values: object) -> str:
    return xxhash.xxh3_128_hexdigest(repr(values).encode())


@cache
def _source(module: str) -> bytes:
    return Path(inspect.getfile(sys.modules[module])).read_bytes()


@cache
def _source_digest(module: str) -> str:
    """A digest of a module, the modules of kernels that it imports, and their constants."""
    reached, constants = [module], []
    for name in reached:
        for key, value in list(vars(sys.modules[name]).items()):
            owner = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
            if isinstance(value, int | float | np.generic):
                constants.append((key, value))
            elif _has_kernels(str(owner), module) and owner not in reached:
                reached.append(owner)
    return _digest(module, [_source(name) for name in reached], constants)


def _has_kernels(module: str, importer: str) -> bool:
    ours = module.partition(".")[0] in ("stages", importer.partition(".")[0])
    return ours and bool(_COMPILES_CODE.search(_source(module)))


def cache_root() -> Path:
    return Path(numba.config.CACHE_DIR or private_folder(), "gemb-kernels")


def _clear_unused(root: Path) -> None:
    for folder in root.iterdir():
        is_ours = re.fullmatch("[0-9a-f]{32}", folder.name)
        if is_ours and time.time() - folder.lstat().st_mtime > _UNUSED_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)


class KernelCache(NullCache):
    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._function, self._options = function, options
        # Taken on import, since an upgrade may replace the source while this process runs.
        self._source = _source_digest(function.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Compiled code needs only numba's runtime. Its compiler takes a third of a second to load.
        rtsys.initialize(context)
        with suppress(Exception):
            path = self._path(signature, context.codegen())
            content = path.read_bytes()
            checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if checksum == xxhash.xxh3_64_digest(code):
                with suppress(OSError):
                    os.utime(path.parent)
                return CompileResult._rebuild(context, *pickle.loads(code))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:
            # The code holds addresses of this process.
            return
        # A full disk only costs the next run its compilation.
        with suppress(OSError):
            path, code = self._path(signature, compiled.codegen), dumps(compiled._reduce())
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
                draft.write(xxhash.xxh3_64_digest(code) + code)
            Path(draft.name).replace(path)
            _clear_unused(path.parents[1])

    def _path(self, signature: Any, codegen: Any) -> Path:
        """A folder for each source, set of versions and CPU; a file for each kernel's types."""
        function = self._function
        versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
        folder = _digest(self._source, versions, codegen.magic_tuple())
        cells = [dumps(cell.cell_contents) for cell in function.__closure__ or ()]
        options = {key: sorted(v) if isinstance(v, set) else v for key, v in self._options.items()}
        name = _digest(function.__code__.co_firstlineno, signature, cells, options)
        return cache_root() / folder / f"{function.__name__}-{name}"
