"""Vectors for nodes that a model has not seen, from their edges, with the model frozen."""
