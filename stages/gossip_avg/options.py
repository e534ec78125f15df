"""The options of `gemb gossip-avg`."""

from dataclasses import dataclass

from stages.core.fitting.options import FitOptions

TOPOLOGIES = ("ring", "torus", "expander", "complete")


@dataclass(frozen=True)
class GossipOptions(FitOptions):
    """`topology` is one of `TOPOLOGIES` or a file, and `rounds` a count, "auto" or "exact"."""

    topology: str = "expander"
    rounds: int | str = "auto"
    accelerate: bool = True
    epochs: int = 1
    batch_size: int | None = None
