"""The options of `gemb tune`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.options import MAX_SEED, Options, flag_of, one_of, within
from stages.core.scores import functions
from stages.core.scores.question import DIRECTIONS
from stages.families.table.options import ALL_NEGATIVES, TableOptions

# Flags of `train-embeddings` by the names of its options.
Flags = dict[str, Any]
MAX_COMBINATIONS = 1000


def _model(text: str) -> str:
    if text not in functions.NAMES:
        raise InputError(f"--try model={clip(text)}: give one of {', '.join(functions.NAMES)}")
    return text


def _count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


_PARSERS: dict[str, Callable[[str], Any]] = {
    "model": _model,
    "dim": _count,
    "epochs": _count,
    "negatives": lambda text: ALL_NEGATIVES if text == "all" else _count(text),
    "degree_fraction": float,
    "batch_size": _count,
    "lr": float,
    "n3": lambda text: None if text == "auto" else float(text),
    "relation_weight": float,
    "smooth": lambda text: None if text == "auto" else float(text),
}
TUNABLE = tuple(_PARSERS)


@dataclass(frozen=True)
class TuneOptions(Options):
    """Each of `tries` is written like `n3=0.01,0.1`."""

    max_time: float = within(600.0, 0, above=True)
    metric: str | None = None
    tries: tuple[str, ...] = ()
    device: str = one_of("auto", ("auto", "cpu", "cuda"))
    seed: int = within(0, 0, MAX_SEED)
    relation: str | None = None
    direction: str = one_of("both", DIRECTIONS)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (count := math.prod(map(len, self.values.values()))) > MAX_COMBINATIONS:
            raise InputError(f"--try makes {count} combinations: give at most {MAX_COMBINATIONS}")

    @cached_property
    def values(self) -> dict[str, list[Any]]:
        """For each flag of `--try`. None leaves it to its default."""
        found: dict[str, list[Any]] = {}
        for text in self.tries:
            name, values = _parse(text)
            found[name] = list(dict.fromkeys([*found.get(name, []), *values]))
        return found


def _parse(text: str) -> tuple[str, list[Any]]:
    flag, _, listed = text.lower().partition("=")
    name = flag.strip().removeprefix("--").replace("-", "_")
    if name not in _PARSERS:
        names = ", ".join(flag_of(each)[2:] for each in TUNABLE)
        raise InputError(f"--try {clip(text)}: write it like n3=0.01,0.1, with one of {names}")
    values = []
    for word in listed.split(","):
        try:
            values.append(_PARSERS[name](word.strip()))
        except ValueError:
            raise InputError(
                f"--try {clip(text)}: {clip(word)} is not a value for {flag_of(name)}: see "
                "`gemb train-embeddings --help`"
            ) from None
        TableOptions(**{name: values[-1]})
    return name, values
