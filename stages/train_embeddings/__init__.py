"""A GRAPH in, a MODEL out."""
