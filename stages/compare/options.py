"""The options of `gemb compare`."""

from dataclasses import dataclass
from typing import Annotated

from stages.core.runtime.options import Option, Options


@dataclass(frozen=True)
class CompareOptions(Options):
    limits: Annotated[
        tuple[str, ...], Option("Exit with 3 if the measure is higher.", "MEASURE=X", name="max")
    ] = ()
    metric: Annotated[
        str | None,
        Option("The metric for --scores. Default: recall on a log, or else mrr.", "NAME"),
    ] = None
    max_drop: Annotated[
        float | None,
        Option("Exit with 3 if more than this share of that metric is lost.", "X", low=0, high=1),
    ] = None
