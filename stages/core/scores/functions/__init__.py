"""One module for each score function. Its `FUNCTION` is a `ScoreFunction`."""

NAMES = ("complex", "distmult", "transe", "rotate", "dot")
