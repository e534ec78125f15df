"""Forwards to the new place of these names."""

from benchmarks.gpu.check import TOLERANCE, Check  # noqa: F401
