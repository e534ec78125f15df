"""The rows in memory, their files, and checkpoints."""
