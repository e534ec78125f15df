"""A kernel is loaded only for the source that it was compiled from, and never loaded damaged."""

import importlib
import os
import sys
from pathlib import Path

import numba
import pytest

from stages.core.runtime import kernel_cache

HEAD = "from stages.core.runtime.jit import kernel\n"


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Imports a package of kernels afresh, as a new process would: (result, was it loaded)."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    Path("toy").mkdir()

    def run(inner=1, constant=10, unrelated=0):
        Path("toy/inner.py").write_text(f"{HEAD}@kernel\ndef inner(): return {inner}")
        Path("toy/values.py").write_text(f"SIZE = {constant}\nOTHER = {unrelated}")
        Path("toy/outer.py").write_text(
            f"{HEAD}from toy.inner import inner\nfrom toy.values import SIZE\n"
            "@kernel\ndef outer(): return inner() + SIZE"
        )
        kernel_cache._source.cache_clear()
        kernel_cache._source_digest.cache_clear()
        try:
            outer = importlib.import_module("toy.outer").outer
            return outer(), bool(outer.stats.cache_hits)
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
                del sys.modules[name]

    return run


def test_an_edit_recompiles_what_depends_on_it_alone(run, monkeypatch):
    assert [run(), run(), run(unrelated=1)] == [(11, False), (11, True), (11, True)]
    assert [run(inner=2), run(constant=20), run()] == [(12, False), (21, False), (11, True)]
    monkeypatch.setattr(numba, "__version__", "99")
    assert run() == (11, False)


@pytest.mark.parametrize("damage", [lambda code: b"", lambda code: code[:-900] + bytes(900)])
def test_a_bad_read_recompiles(run, damage):
    run()
    for path in Path("cache").glob("*/*/*"):
        path.write_bytes(damage(path.read_bytes()))
    assert [run(), run()] == [(11, False), (11, True)]


def test_a_cache_that_cannot_be_written_is_done_without(run):
    Path("cache").touch()
    assert [run(), run(inner=2)] == [(11, False), (12, False)]


def test_long_unused_folders_are_cleared(run):
    run()
    old = set(Path("cache").glob("*/*"))
    for folder in old:
        os.utime(folder, (0, 0))
    run(inner=2)
    assert len(old) == 2 and not old & set(Path("cache").glob("*/*"))
