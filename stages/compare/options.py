"""The options of `gemb compare`."""

from dataclasses import dataclass
from typing import Annotated

from stages.core.runtime.options import Option, Options


@dataclass(frozen=True)
class CompareOptions(Options):
    limits: Annotated[
        tuple[str, ...], Option("Exit with 3 if the measure is higher.", "MEASURE=X", name="max")
    ] = ()
