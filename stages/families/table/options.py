"""The options of the models that have a table of vectors."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from stages.core.runtime.options import Option, number_or_auto
from stages.core.runtime.units import parse_count
from stages.families.common.options import GradientOptions, Init

ALL_NEGATIVES = 0


def _parse_negatives(text: str) -> int:
    if text.lower() == "all":
        return ALL_NEGATIVES
    if count := parse_count(text):
        return count
    raise ValueError(text)


@dataclass(frozen=True)
class TableOptions(GradientOptions):
    order: Annotated[Path | None, Option("The --out of `order`.", "DIR", stored=False)] = None
    init: Init = None
    freeze: Annotated[bool, Option("Keep the vectors from --init as they are.")] = False
    negatives: Annotated[
        int | None,
        Option(
            "The negatives for each end of an edge, from 1.", "K|all", low=0, parse=_parse_negatives
        ),
    ] = None
    degree_fraction: Annotated[
        float | None,
        Option("The share of the negatives that is drawn by degree.", "X", low=0, high=1),
    ] = None
    n3: Annotated[
        float | None, Option("The weight of the N3 penalty.", "auto|X", low=0, parse=number_or_auto)
    ] = None
    smooth: Annotated[
        float | None,
        Option(
            "How much of its neighbours' vectors a node takes on.",
            "auto|X",
            low=0,
            high=100,
            parse=number_or_auto,
        ),
    ] = None
    relation_weight: Annotated[
        float | None, Option("The weight of the relation-prediction loss.", "X", low=0)
    ] = None
    staleness: Annotated[
        int | None, Option("The steps by which the nodes' updates lag.", "S", low=0, high=64)
    ] = None
