"""The options of `gemb partition`."""

from dataclasses import dataclass, field

from stages.core.tables.dialect import TextFormat


@dataclass(frozen=True)
class PartitionOptions:
    holdout: float = 0.0
    columns: str | None = None
    text: TextFormat = field(default_factory=TextFormat)
    undirected: bool = False
    bipartite: bool = False
    partitions: int | None = None
    dim: int | None = None
    seed: int = 0
