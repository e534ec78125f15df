"""The options that `optimize-qn` and `gossip-avg` share."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FitOptions:
    loss: str = "logistic"
    hidden: int = 0
    l2: float | None = None
    intercept: bool = True
    seed: int = 0

    @property
    def labels(self) -> str:
        return "numbers" if self.loss == "squared" else "classes"
