"""Starts the check of `make check-gpu`, on a host where nothing can be installed.

Such a host often has the large libraries and lacks two small ones. The check needs neither for
its own sake, so for this process alone it stands in for them.
"""

import hashlib
import sys
from contextlib import nullcontext
from importlib.util import find_spec
from types import ModuleType, SimpleNamespace
from typing import Any

_NEEDED = ("numpy", "numba", "pyarrow", "torch")


def _xxhash() -> dict[str, Any]:
    """Other checksums of the same sizes. All that has them is deleted when the check ends."""

    def short(data: Any = b"", seed: int = 0) -> Any:
        return hashlib.blake2b(data, digest_size=8, salt=seed.to_bytes(8))

    def long(data: Any = b"") -> Any:
        return hashlib.blake2b(data, digest_size=16)

    return {
        "xxh3_64": short,
        "xxh3_64_digest": lambda data: short(data).digest(),
        "xxh3_64_intdigest": lambda *given, **named: int(short(*given, **named).hexdigest(), 16),
        "xxh3_128": long,
        "xxh3_128_hexdigest": lambda data: long(data).hexdigest(),
    }


def _threadpoolctl() -> dict[str, Any]:
    """BLAS keeps its own count of threads."""
    controller = SimpleNamespace(lib_controllers=[], limit=lambda **_: nullcontext())
    return {"ThreadpoolController": lambda: controller}


def main() -> None:
    if missing := [name for name in _NEEDED if not find_spec(name)]:
        sys.exit(f"check-gpu: {sys.executable} lacks {', '.join(missing)}: give another PYTHON")
    for name, contents in {"xxhash": _xxhash, "threadpoolctl": _threadpoolctl}.items():
        if not find_spec(name):
            print(f"{name} is missing: gemb needs it, and this check uses a stand-in")
            sys.modules[name] = ModuleType(name)
            vars(sys.modules[name]).update(contents())
    from benchmarks.gpu import check

    check.main()


if __name__ == "__main__":
    main()
