"""How batches are sampled, and the limits of a request for one."""

from dataclasses import dataclass

from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.units import parse_count

ALL_NEIGHBOURS = 2**31 - 1
MAX_HOPS = 4
MAX_BATCH_SIZE = 65_536
DEFAULT_BATCH_SIZE = 512
DTYPES = {"fp32": "<f4", "fp16": "<f2", "int8": "|i1"}


@dataclass(frozen=True)
class Sampling:
    fanout: tuple[int, ...] = (25, 10)
    dtype: str = "fp16"


def parse_fanout(text: str) -> tuple[int, ...]:
    words = text.lower().replace(",", " ").split()
    counts = [ALL_NEIGHBOURS if word == "all" else parse_count(word) or 0 for word in words]
    if not all(counts) or not 1 <= len(counts) <= MAX_HOPS:
        raise InputError(
            f"--fanout takes 1 to {MAX_HOPS} counts or `all`, like 25,10: not {clip(text)}"
        )
    return tuple(counts)
