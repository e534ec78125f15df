"""Artifacts, their commits and upgrades, NPY files and the external sort."""
