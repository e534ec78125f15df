"""Options check their own ranges, so that every caller gets the same errors."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

from stages.core.runtime.errors import InputError, clip

MAX_DIM = 16_384
MAX_SEED = 2**63 - 1


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def check_range(
    name: str, value: float, low: float, high: float = math.inf, above: bool = False
) -> None:
    """With `above`, `low` itself is out of range. NaN and infinity always are."""
    if not low <= value <= high or value == math.inf or (above and value == low):
        most = f" and at most {high}" if high < math.inf else ""
        raise InputError(
            f"{flag_of(name)} is {value}: give a finite number "
            f"{'above' if above else 'of at least'} {low}{most}"
        )


def _check_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{flag_of(name)} is {clip(value)}: give one of {', '.join(choices)}")


def within(default: Any, low: float, high: float = math.inf, above: bool = False) -> Any:
    check = partial(check_range, low=low, high=high, above=above)
    return field(default=default, metadata={"check": check})


def one_of(default: Any, choices: Collection[str]) -> Any:
    return field(default=default, metadata={"check": partial(_check_choice, choices=choices)})


def unstored(default: Any = None) -> Any:
    """No part of an artifact's options: an input, which has a fingerprint, or a way to one."""
    return field(default=default, metadata={"stored": False})


@dataclass(frozen=True)
class Options:
    """A stage's options. Every field has a default, and None is never out of range."""

    def __post_init__(self) -> None:
        for each in fields(self):
            if "check" in each.metadata and (value := getattr(self, each.name)) is not None:
                each.metadata["check"](each.name, value)


def refuse(purpose: str, **given: object) -> None:
    """For flags that would otherwise be ignored in silence."""
    for name, value in given.items():
        if value is not None and value is not False:
            raise InputError(f"{flag_of(name)} does not apply to {purpose}: drop it")
