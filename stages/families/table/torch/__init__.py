"""A training step in torch, for CUDA."""
