"""The options that `optimize-qn` and `gossip-avg` share."""

from dataclasses import dataclass

from stages.core.runtime.errors import InputError
from stages.core.runtime.options import MAX_SEED, Options, one_of, within


@dataclass(frozen=True)
class FitOptions(Options):
    loss: str = one_of("logistic", ("logistic", "squared"))
    hidden: int = within(0, 0, 65_536)
    l2: float | None = within(None, 0, 1e12)
    intercept: bool = True
    seed: int = within(0, 0, MAX_SEED)
    multilabel: bool = False
    unit: bool = False
    holdout: float | None = within(None, 0, 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.multilabel and self.loss == "squared":
            raise InputError("--multilabel is for classes: drop it, or --loss squared")
        if self.holdout == 1:
            raise InputError("--holdout 1 leaves no rows to fit: give a fraction like 0.2")

    @property
    def labels(self) -> str:
        if self.multilabel:
            return "lists"
        return "numbers" if self.loss == "squared" else "classes"
