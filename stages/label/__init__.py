"""`gemb label`: try the routes that suit a graph, and keep the best by validation labels."""
