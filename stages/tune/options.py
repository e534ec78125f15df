"""The options of `gemb tune`."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.options import Device, Option, Options, Seed, flag_of, flags_of
from stages.core.runtime.units import parse_duration
from stages.core.scores import functions
from stages.core.scores.options import Direction, Relation
from stages.families.table.options import TableOptions

# Flags of `train-embeddings` by the names of its options.
Flags = dict[str, Any]
MAX_COMBINATIONS = 1000
TUNABLE = (
    *("model", "dim", "epochs", "negatives", "degree_fraction"),
    *("batch_size", "lr", "n3", "relation_weight", "smooth"),
)


@dataclass(frozen=True)
class TuneOptions(Options):
    max_time: Annotated[
        float,
        Option("The time for the whole search, like 10m or 2h.", "TIME", parse=parse_duration),
    ]
    metric: Annotated[
        str | None,
        Option("The metric to raise. Default: recall_at_20 for users and items, else mrr.", "NAME"),
    ] = None
    tries: Annotated[
        tuple[str, ...],
        Option(
            "Values to try for a flag of `train-embeddings`. One value fixes it.",
            "FLAG=A,B",
            name="try",
        ),
    ] = ()
    device: Device = "auto"
    seed: Seed = 0
    relation: Relation = None
    direction: Direction = "both"

    def __post_init__(self) -> None:
        super().__post_init__()
        if (count := math.prod(map(len, self.values.values()))) > MAX_COMBINATIONS:
            raise InputError(f"--try makes {count} combinations: give at most {MAX_COMBINATIONS}")

    @cached_property
    def values(self) -> dict[str, list[Any]]:
        """The values of each flag of `--try`. None leaves a flag to its default."""
        found: dict[str, list[Any]] = {}
        for text in self.tries:
            name, values = _parse(text)
            found[name] = list(dict.fromkeys([*found.get(name, []), *values]))
        return found


def _parse(text: str) -> tuple[str, list[Any]]:
    flag, _, listed = text.lower().partition("=")
    name = flag.strip().removeprefix("--").replace("-", "_")
    if name not in TUNABLE:
        names = ", ".join(flag_of(each)[2:] for each in TUNABLE)
        raise InputError(f"--try {clip(text)}: write it like n3=0.01,0.1, with one of {names}")
    declared = next(each for each in flags_of(TableOptions) if each.name == name)
    values = []
    for word in listed.split(","):
        try:
            values.append(declared.read([word.strip()]))
        except InputError as error:
            raise InputError(f"--try {clip(text)}: {error}") from None
    if name == "model" and not set(values) <= set(functions.NAMES):
        raise InputError(f"--try {clip(text)}: give one of {', '.join(functions.NAMES)}")
    if name == "epochs" and 0 in values:
        raise InputError(f"--try {clip(text)}: a trial needs at least 1 epoch")
    return name, values
