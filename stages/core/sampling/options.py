"""How batches are sampled, and the limits of a request for one."""

from dataclasses import dataclass

from stages.core.errors import InputError, clip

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
    counts = [word for word in words if word != "all"]
    sound = all(word.isdecimal() and len(word) < 9 and int(word) for word in counts)
    if not sound or not 1 <= len(words) <= MAX_HOPS:
        raise InputError(
            f"--fanout takes 1 to {MAX_HOPS} counts or `all`, like 25,10: not {clip(text)}"
        )
    return tuple(ALL_NEIGHBOURS if word == "all" else int(word) for word in words)
