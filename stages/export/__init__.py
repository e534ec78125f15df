"""A MODEL's vectors in formats that other tools read."""
