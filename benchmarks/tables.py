"""Forwards to the new place of these names."""

from benchmarks.fitting.tables import round_set  # noqa: F401
