"""Training steps in compiled kernels, with matrix products of their own."""
