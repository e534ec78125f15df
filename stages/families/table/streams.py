"""The random streams of table training. A draw's address is the seed, its stream, and its place."""

from enum import IntEnum


class Stream(IntEnum):
    NODE_START = 0
    PARTITION_LABELS = 1
    BUCKET_SHARES = 2
    EDGE_ORDER = 3
    NEGATIVES = 4
    RELATION_START = 5
    PROBE_CANDIDATES = 6
