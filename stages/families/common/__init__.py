"""What the model families share: starting from earlier vectors, new nodes, and writing a MODEL."""
