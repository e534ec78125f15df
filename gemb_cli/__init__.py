"""The command line: parse flags, call one stage, show its result."""
