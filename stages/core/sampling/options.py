"""How batches are sampled, and the limits of a request for one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from stages.core.runtime.errors import InputError
from stages.core.runtime.options import Option, Options
from stages.core.runtime.units import parse_count

ALL_NEIGHBOURS = 2**31 - 1
MAX_HOPS = 4
MAX_BATCH_SIZE = 65_536
DEFAULT_BATCH_SIZE = 512
DTYPES = {"fp32": "<f4", "fp16": "<f2", "int8": "|i1"}


def parse_fanout(text: str) -> tuple[int, ...]:
    """A word that is no count becomes 0, which `Sampling` refuses."""
    words = text.lower().replace(",", " ").split()
    return tuple(ALL_NEIGHBOURS if word == "all" else parse_count(word) or 0 for word in words)


FANOUT = Option("The neighbours of a node at each hop, or `all`.", "K,K", parse=parse_fanout)
DTYPE = Option("The precision of the features in a batch.", choices=DTYPES)
TokenFile = Annotated[
    Path | None, Option("The sampler's token. Default: $GEMB_TOKEN.", "FILE", stored=False)
]


@dataclass(frozen=True)
class Sampling(Options):
    fanout: Annotated[tuple[int, ...], FANOUT] = (25, 10)
    dtype: Annotated[str, DTYPE] = "fp16"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= len(self.fanout) <= MAX_HOPS or min(self.fanout) < 1:
            raise InputError(f"--fanout takes 1 to {MAX_HOPS} counts from 1, or `all`, like 25,10")
