"""The options of `gemb partition`."""

from dataclasses import dataclass, field
from typing import Annotated

from stages.core.graph.options import MAX_PARTITIONS, MAX_WORKERS, SizingDim
from stages.core.runtime.errors import InputError
from stages.core.runtime.options import Idle, Option, Options, Seed, beside, without
from stages.core.tables.options import (
    FEATURE_COLUMNS,
    LABEL_COLUMNS,
    NODE_COLUMNS,
    Columns,
    TextFormat,
    parse_event_weights,
)


@dataclass(frozen=True)
class PartitionOptions(Options):
    holdout: Annotated[
        float,
        Option(
            "The share for validation, and as much for test: up to about 50,000 edges each.",
            "FRACTION",
        ),
        Idle("with --split-by last", lambda values: values.split_by == "last"),
    ] = 0.0
    split_by: Annotated[
        str,
        Option(
            "Hold out pairs at random, the latest edges, or each head's last two.",
            choices=("hash", "time", "last"),
        ),
    ] = "hash"
    test_from: Annotated[
        str | None, Option("Split by time, and test on all edges from this date on.", "DATE")
    ] = None
    train_all: Annotated[
        bool, Option("Keep the same nodes, but train on the held-out edges too.")
    ] = False
    min_weight: Annotated[
        float | None, Option("Train on no edge of a lower weight or rating.", "X", low=0)
    ] = None
    event_weights: Annotated[
        str | None,
        Option("Make the events of a column one weighted relation: view=1,buy=5.", "SPEC"),
    ] = None
    strict: Annotated[bool, Option("Make every warning an error.", stored=False)] = False
    columns: Columns = None
    columns_of: Annotated[
        tuple[str, ...], Option("The --columns for the files of one --edges.", "RELATION=SPEC")
    ] = ()
    node_columns: Annotated[tuple[str, ...], NODE_COLUMNS, without("nodes")] = ()
    feature_columns: Annotated[tuple[str, ...], FEATURE_COLUMNS, without("features")] = ()
    label_columns: Annotated[tuple[str, ...], LABEL_COLUMNS, without("labels")] = ()
    holdout_labels: Annotated[
        float,
        Option(
            "The share of the labels for validation, and as much for test.",
            "FRACTION",
            low=0,
            high=0.49,
        ),
        without("labels"),
    ] = 0.0
    multilabel: Annotated[
        bool,
        Option("A node may have several labels. Default: if many do."),
        without("labels"),
    ] = False
    text: TextFormat = field(default_factory=TextFormat)
    time_format: Annotated[
        str | None,
        Option("How times are written, like '%d/%m/%Y %H:%M', or s, ms, us or ns.", "FORMAT"),
    ] = None
    undirected: Annotated[
        bool | None, Option("Whether each edge holds both ways. Default: if the file says so.")
    ] = None
    bipartite: Annotated[
        bool | None,
        Option("Whether user 7 is not item 7. Default: if the header names two kinds."),
    ] = None
    partitions: Annotated[
        int | None,
        Option(
            f"The partitions, up to {MAX_PARTITIONS}. Default: the best for --memory.",
            "P",
            low=1,
            high=MAX_PARTITIONS,
        ),
    ] = None
    workers: Annotated[
        int | None,
        Option(
            "Cut the graph for training on N ranks, each with --memory.",
            "N",
            low=1,
            high=MAX_WORKERS,
        ),
        beside("partitions"),
    ] = None
    dim: Annotated[SizingDim, beside("partitions")] = None
    seed: Seed = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_event_weights(self.event_weights)
        if not 0 <= self.holdout < 0.5:
            raise InputError("--holdout is taken for validation and again for test: give 0 to 0.49")
        if self.test_from is not None:
            if self.by_last:
                raise InputError("--test-from splits by time: drop it, or drop --split-by last")
            object.__setattr__(self, "split_by", "time")
        elif self.by_time and not self.holdout:
            raise InputError(
                "--split-by time needs the share to hold out, or a date: give --holdout 0.05, or "
                "--test-from DATE"
            )

    @property
    def by_time(self) -> bool:
        return self.split_by == "time"

    @property
    def by_last(self) -> bool:
        return self.split_by == "last"

    @property
    def needs_times(self) -> bool:
        """Whether the split goes by any times that the edges have."""
        return self.by_time or self.by_last

    @property
    def splitting_flag(self) -> str | None:
        """The flag that makes the splits, unless the files give them."""
        if self.by_last:
            return "--split-by last"
        if self.test_from is not None:
            return "--test-from"
        return "--holdout" if self.holdout else None
