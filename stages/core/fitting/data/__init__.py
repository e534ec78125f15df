"""Rows of features with a label each, from LIBSVM text, a table or a MODEL."""
