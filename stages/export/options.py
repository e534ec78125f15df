"""The options of `gemb export`."""

from dataclasses import dataclass
from typing import Annotated

from stages.core.graph.options import SPLITS
from stages.core.runtime.options import Option, Options


@dataclass(frozen=True)
class ExportOptions(Options):
    relations: Annotated[bool, Option("Write the relations' vectors, and not the nodes'.")] = False
    reverse: Annotated[bool, Option("With --relations: write the vectors from tail to head.")] = (
        False
    )
    split: Annotated[str | None, Option("The edges of a GRAPH to write.", choices=SPLITS)] = None
