"""Sizes and durations as people write them."""

import re

from stages.core.errors import InputError, clip

_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?([KMGT])(?:i?B)?", re.IGNORECASE)
_DURATION_PART = r"(\d+(?:\.\d+)?) ?([smhd])"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def parse_size(text: str) -> int:
    match = _SIZE.fullmatch(text.strip())
    if not match or float(match[1]) == 0:
        raise InputError(f"{clip(text)} is not a size: write it like 512M or 4G")
    return int(float(match[1]) * 1024 ** ("KMGT".index(match[2].upper()) + 1))


def parse_duration(text: str) -> float:
    lowered = text.strip().lower()
    seconds = sum(float(n) * _SECONDS[unit] for n, unit in re.findall(_DURATION_PART, lowered))
    if not re.fullmatch(f"(?:{_DURATION_PART})+", lowered) or seconds == 0:
        raise InputError(f"{clip(text)} is not a duration: write it like 90s, 45m or 1h30m")
    return seconds


def format_size(size: float) -> str:
    for unit in "KMG":
        size /= 1024
        if size < 1024:
            return f"{size:.1f}{unit}"
    return f"{size / 1024:.1f}T"


def format_duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
