"""The options of `gemb gossip-avg`."""

from dataclasses import dataclass

from stages.core.fitting.options import FitOptions
from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.options import check_range, within

TOPOLOGIES = ("ring", "torus", "expander", "complete")


@dataclass(frozen=True)
class GossipOptions(FitOptions):
    """`topology` is one of `TOPOLOGIES` or a file, and `rounds` a count, "auto" or "exact"."""

    topology: str | None = None
    rounds: int | str = "auto"
    accelerate: bool = True
    epochs: int = within(1, 1)
    batch_size: int | None = within(None, 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.rounds, int):
            check_range("rounds", self.rounds, 1, 100_000)
        elif self.rounds not in ("auto", "exact"):
            raise InputError(
                f"--rounds takes 1 or more, `auto` or `exact`, not {clip(self.rounds)}"
            )

    @property
    def topology_name(self) -> str:
        name = "expander" if self.topology is None else self.topology
        return name.lower() if name.lower() in TOPOLOGIES else name
