"""`gemb optimize-qn`: multi-batch L-BFGS and DAve-QN."""
