"""Training on several ranks: what each adds to the plan, the buffer and the checkpoints."""
