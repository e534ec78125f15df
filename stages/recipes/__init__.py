"""`gemb recipes` and `gemb prune`: the make recipes, and the work that make is poor at."""
