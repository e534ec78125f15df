"""How batches are sampled, and the limits of a request for one."""

from dataclasses import dataclass

from stages.core.runtime.errors import InputError
from stages.core.runtime.options import Options, one_of
from stages.core.runtime.units import parse_count

ALL_NEIGHBOURS = 2**31 - 1
MAX_HOPS = 4
MAX_BATCH_SIZE = 65_536
DEFAULT_BATCH_SIZE = 512
DTYPES = {"fp32": "<f4", "fp16": "<f2", "int8": "|i1"}


@dataclass(frozen=True)
class Sampling(Options):
    fanout: tuple[int, ...] = (25, 10)
    dtype: str = one_of("fp16", DTYPES)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= len(self.fanout) <= MAX_HOPS or min(self.fanout) < 1:
            raise InputError(f"--fanout takes 1 to {MAX_HOPS} counts from 1, or `all`, like 25,10")


def parse_fanout(text: str) -> tuple[int, ...]:
    """A word that is no count becomes 0, which `Sampling` refuses."""
    words = text.lower().replace(",", " ").split()
    return tuple(ALL_NEIGHBOURS if word == "all" else parse_count(word) or 0 for word in words)
