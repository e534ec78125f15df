"""The options that `optimize-qn` and `gossip-avg` share."""

from dataclasses import dataclass

from stages.core.runtime.options import MAX_SEED, Options, one_of, within


@dataclass(frozen=True)
class FitOptions(Options):
    loss: str = one_of("logistic", ("logistic", "squared"))
    hidden: int = within(0, 0, 65_536)
    l2: float | None = within(None, 0, 1e12)
    intercept: bool = True
    seed: int = within(0, 0, MAX_SEED)

    @property
    def labels(self) -> str:
        return "numbers" if self.loss == "squared" else "classes"
