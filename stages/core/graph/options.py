"""The limits of a GRAPH, and the options that commands share about one."""

from typing import Annotated

from stages.core.runtime.options import MAX_DIM, Option

MAX_PARTITIONS = 256
# Each rank that trains holds two partitions at least.
MAX_WORKERS = MAX_PARTITIONS // 2
SPLITS = ("train", "valid", "test")

SizingDim = Annotated[
    int | None,
    Option("The floats a node will have, to plan for --memory.", "D", low=1, high=MAX_DIM),
]
NewMinWeight = Annotated[
    float | None,
    Option("Use no new edge of a lower weight. Default: as in training.", "X", low=0),
]
