"""Processes that work together over MPI, with a bound on every wait."""
