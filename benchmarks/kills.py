"""Forwards to the new place of these names."""

from benchmarks.scale.kills import kill_at_random  # noqa: F401
