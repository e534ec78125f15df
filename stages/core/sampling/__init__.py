"""Mini-batches for a graph neural network, and what their three transports share."""
