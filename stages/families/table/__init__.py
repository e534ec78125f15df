"""A table of vectors, trained by gradients."""
