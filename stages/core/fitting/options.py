"""The options that `optimize-qn` and `gossip-avg` share."""

from dataclasses import dataclass
from typing import Annotated

from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Summary
from stages.core.runtime.options import Option, Options, Seed

AUTO_HOLDOUT = 0.2

IndexBase = Annotated[
    int | None, Option("The index of a LIBSVM file's first feature.", "0|1", low=0, high=1)
]


@dataclass(frozen=True)
class FitOptions(Options):
    # None is `logistic`, unless the labels look like amounts, which it then refuses.
    loss: Annotated[
        str | None,
        Option(
            "Fit the labels as classes (the default), or as numbers.",
            choices=("logistic", "squared"),
        ),
    ] = None
    hidden: Annotated[int, Option("The units of a hidden tanh layer.", "H", low=0, high=65_536)] = 0
    l2: Annotated[
        float | None, Option("The penalty's weight. Default: 1/rows.", "X", low=0, high=1e12)
    ] = None
    intercept: Annotated[bool, Option("Whether to fit an intercept.")] = True
    seed: Seed = 0
    multilabel: Annotated[
        bool, Option("A row has several labels: in a list, or in a row for each.")
    ] = False
    unit: Annotated[bool, Option("Scale each row to length 1, here and when the FIT is used.")] = (
        False
    )
    holdout: Annotated[
        float | str | None,
        Option(
            f"Keep this share of the rows back. `auto` is {AUTO_HOLDOUT}, unless they have splits.",
            "auto|X",
            low=0,
            high=1,
            parse=lambda text: "auto" if text.lower() == "auto" else float(text),
        ),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.multilabel and self.loss == "squared":
            raise InputError("--multilabel is for classes: drop it, or --loss squared")
        if self.holdout == 1:
            raise InputError("--holdout 1 leaves no rows to fit: give a fraction like 0.2")

    def check_finished(self, summary: Summary) -> None:
        """Raises if a fit, which has been kept, falls short of what was asked for."""

    @property
    def holdout_share(self) -> float | None:
        return AUTO_HOLDOUT if isinstance(self.holdout, str) else self.holdout

    @property
    def labels(self) -> str:
        if self.multilabel:
            return "lists"
        return "numbers" if self.loss == "squared" else "classes"
