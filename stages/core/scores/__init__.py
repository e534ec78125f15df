"""Score functions, and ranking by them."""
