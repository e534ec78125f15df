"""Filling the cache of compiled code."""
