"""A search for the settings of `train-embeddings`, within a time limit."""
