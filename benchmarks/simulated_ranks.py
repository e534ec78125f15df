"""Forwards to the new place of these names."""

from benchmarks.ranks.simulated import train_simulated  # noqa: F401
