"""The options that `optimize-qn` and `gossip-avg` share."""

from dataclasses import dataclass

from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Summary
from stages.core.runtime.options import MAX_SEED, Options, one_of, unstored, within

AUTO_HOLDOUT = 0.2


@dataclass(frozen=True)
class FitOptions(Options):
    # None is `logistic`, unless the labels look like amounts, which it then refuses.
    loss: str | None = one_of(None, ("logistic", "squared"))
    hidden: int = within(0, 0, 65_536)
    l2: float | None = within(None, 0, 1e12)
    intercept: bool = True
    seed: int = within(0, 0, MAX_SEED)
    multilabel: bool = False
    unit: bool = False
    holdout: float | None = within(None, 0, 1)
    # Set by `--holdout auto`, for which data may well have its own splits.
    may_have_splits: bool = unstored(False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.multilabel and self.loss == "squared":
            raise InputError("--multilabel is for classes: drop it, or --loss squared")
        if self.holdout == 1:
            raise InputError("--holdout 1 leaves no rows to fit: give a fraction like 0.2")

    def check_finished(self, summary: Summary) -> None:
        """Raises if a fit, which has been kept, falls short of what was asked for."""

    @property
    def labels(self) -> str:
        if self.multilabel:
            return "lists"
        return "numbers" if self.loss == "squared" else "classes"
