"""The options of `gemb label`."""

from dataclasses import dataclass
from typing import Annotated

from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.options import Option, Seed
from stages.families.common.options import TargetOptions

ROUTES = ("spread", "directions", "spectral", "hops", "trees", "sage")


@dataclass(frozen=True)
class LabelOptions(TargetOptions):
    metric: Annotated[
        str | None,
        Option(
            "The metric that chooses the route. Default: auc, accuracy, micro_f1_top or r2.",
            "NAME",
            parse=str.lower,
        ),
    ] = None
    routes: Annotated[
        tuple[str, ...],
        Option(f"Try only these: {', '.join(ROUTES)}.", "NAME", name="route"),
    ] = ()
    seed: Seed = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        words = {word for each in self.routes for word in each.lower().replace(",", " ").split()}
        if unknown := sorted(words - set(ROUTES)):
            raise InputError(f"--route is {clip(unknown[0])}: give some of {', '.join(ROUTES)}")
        object.__setattr__(self, "routes", tuple(each for each in ROUTES if each in words))
