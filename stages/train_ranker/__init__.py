"""`gemb train-ranker`: count evidence, and fit the network that weighs it beside the vectors."""
