"""Which partitions are in memory, or on which rank, at each moment of an epoch."""
