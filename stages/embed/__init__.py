"""`gemb embed`: vectors for nodes that a model has not seen."""
