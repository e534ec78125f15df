"""The options of `gemb train-ranker`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from stages.core.ranker.kinds import KINDS
from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.options import Option, Options, Seed, beside


@dataclass(frozen=True)
class RankerOptions(Options):
    init: Annotated[
        Path | None,
        Option("Keep this ranker's weights, and only count the evidence.", "RANKED", stored=False),
    ] = None
    without: Annotated[
        tuple[str, ...],
        Option(f"Leave out a kind of evidence: {', '.join(KINDS)}.", "KIND"),
        beside("init"),
    ] = ()
    seed: Seed = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if unknown := set(self.without) - set(KINDS):
            raise InputError(f"--without is {clip(min(unknown))}: give one of {', '.join(KINDS)}")
