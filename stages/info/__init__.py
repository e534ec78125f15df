"""`gemb info`: what an artifact is, and whether it is whole."""
