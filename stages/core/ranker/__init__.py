"""A ranker over the vectors: shortlists, counted evidence, and the network that orders them."""
