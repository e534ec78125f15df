"""`gemb compare`: how much a GRAPH or a MODEL differs from an earlier one."""
