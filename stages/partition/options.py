"""The options of `gemb partition`."""

from dataclasses import dataclass, field

from stages.core.graph.layout import MAX_PARTITIONS
from stages.core.planning.rounds import MAX_WORKERS
from stages.core.runtime.errors import InputError
from stages.core.runtime.options import MAX_DIM, MAX_SEED, Options, one_of, within
from stages.core.tables.columns import parse_spec
from stages.core.tables.dialect import TextFormat


@dataclass(frozen=True)
class PartitionOptions(Options):
    holdout: float = 0.0
    columns: str | None = None
    text: TextFormat = field(default_factory=TextFormat)
    undirected: bool = False
    bipartite: bool = False
    partitions: int | None = within(None, 1, MAX_PARTITIONS)
    dim: int | None = within(None, 1, MAX_DIM)
    seed: int = within(0, 0, MAX_SEED)
    strict: bool = False
    columns_of: tuple[str, ...] = ()
    split_by: str = one_of("hash", ("hash", "time"))
    min_weight: float | None = within(None, 0)
    workers: int | None = within(None, 1, MAX_WORKERS)
    train_all: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.holdout < 0.5:
            raise InputError("--holdout is taken for validation and again for test: give 0 to 0.49")
        if self.by_time and not self.holdout:
            raise InputError("--split-by time needs the share to hold out: give --holdout 0.05")
        if self.columns is not None:
            parse_spec(self.columns)

    @property
    def by_time(self) -> bool:
        return self.split_by == "time"
