"""The product of a graph's matrix with a table of vectors, and smoothing by it."""
