"""A training step in numba and BLAS."""
