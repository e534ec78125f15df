"""`train-embeddings --model sage`: GraphSAGE on a sampler's batches."""
