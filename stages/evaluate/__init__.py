"""Metrics of a MODEL or a FIT."""
