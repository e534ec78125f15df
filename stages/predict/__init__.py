"""Neighbours, likely links and edge scores from a MODEL."""
