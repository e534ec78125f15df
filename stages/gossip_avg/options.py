"""The options of `gemb gossip-avg`."""

from dataclasses import dataclass
from typing import Annotated

from stages.core.fitting.options import FitOptions
from stages.core.runtime.options import Idle, Option

TOPOLOGIES = ("ring", "torus", "expander", "complete")
_EXACT = Idle("with --rounds exact", lambda values: values.rounds == "exact")


def _parse_rounds(text: str) -> int | str:
    return text.lower() if text.lower() in ("auto", "exact") else int(text)


@dataclass(frozen=True)
class GossipOptions(FitOptions):
    topology: Annotated[
        str | None,
        Option(
            "Who talks to whom: expander (the default), ring, torus, complete, or a file of links.",
            "NAME|FILE",
        ),
        _EXACT,
    ] = None
    rounds: Annotated[
        int | str,
        Option(
            "The gossip steps after each mini-batch. `exact` is an all-reduce.",
            "K|auto|exact",
            low=1,
            high=100_000,
            parse=_parse_rounds,
        ),
    ] = "auto"
    accelerate: Annotated[bool, Option("Take Chebyshev steps, or plain ones."), _EXACT] = True
    epochs: Annotated[int, Option("The passes over the rows.", "N", low=1)] = 1
    batch_size: Annotated[
        int | None, Option("The rows of a mini-batch, over all ranks.", "B", low=1)
    ] = None

    @property
    def topology_name(self) -> str:
        name = "expander" if self.topology is None else self.topology
        return name.lower() if name.lower() in TOPOLOGIES else name
