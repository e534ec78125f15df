"""A model of `gemb label`: the columns that it computes for each node, and how it scores them."""
