"""The stages of gemb. These modules are internal: the command line and `gemb` are public."""
