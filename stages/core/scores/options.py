"""The options that say which held-out edges are ranked, and how."""

from dataclasses import dataclass
from typing import Annotated

from stages.core.runtime.options import Option, Options, Seed

DEFAULT_CANDIDATES = 10_000
DEFAULT_TOP = 20
MAX_TOP = 100_000

Relation = Annotated[str | None, Option("Rank only the edges of this relation.", "R")]
Direction = Annotated[
    str, Option("The ends of the edges to rank.", choices=("heads", "tails", "both"))
]


@dataclass(frozen=True)
class RankingOptions(Options):
    split: Annotated[str, Option("The part to score.", choices=("test", "valid"))] = "test"
    protocol: Annotated[
        str,
        Option(
            "Rank against all nodes or a sample. `auto` takes all nodes, and on a large graph "
            "fewer edges.",
            choices=("auto", "full", "sampled"),
        ),
    ] = "auto"
    candidates: Annotated[
        int | None,
        Option(f"The sample's size. Default: {DEFAULT_CANDIDATES:,}.", "N", low=1, high=10**7),
    ] = None
    seed: Seed = 0
    top: Annotated[
        int, Option("The length of a user's list, for recall and NDCG.", "K", low=1, high=MAX_TOP)
    ] = DEFAULT_TOP
    repeats: Annotated[
        bool, Option("Let a user's list offer items that the user has already, and score them.")
    ] = False
    relation: Relation = None
    direction: Direction = "both"
