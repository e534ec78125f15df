"""Counts, sizes, durations and results as people write them."""

import re
from typing import Any

from stages.core.runtime.errors import InputError, clip, visible

_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?([KMGT])(?:i?B)?", re.IGNORECASE)
_DURATION_PART = r"(\d+(?:\.\d+)?) ?([smhd])"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def parse_count(text: str) -> int | None:
    """None unless `text` is a whole number of up to nine digits."""
    return int(text) if text.isdecimal() and len(text) <= 9 else None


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


def format_setting(value: Any, key: str) -> str:
    """A rate like 0.1 is exact, so it takes no more digits than it has."""
    # The stored value that stands for `--negatives all`.
    if key == "negatives" and value == 0:
        return "all"
    if isinstance(value, list):
        return ",".join(format_setting(each, key) for each in value)
    return f"{value:g}" if isinstance(value, float) else format_value(value, key)


def is_table(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def format_value(value: Any, key: str) -> str:
    """A value of a summary, for people. Its key tells whether it counts bytes."""
    if isinstance(value, dict) and key == "settings":
        return ", ".join(f"{name} {format_setting(each, name)}" for name, each in value.items())
    if isinstance(value, dict):
        return ", ".join(f"{name} {format_value(each, name)}" for name, each in value.items())
    if isinstance(value, list):
        return ", ".join(format_value(each, key) for each in value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return format_size(value) if "bytes" in key and value else f"{value:,}"
    if isinstance(value, float):
        if 0 < abs(value) < 0.001:
            return f"{value:.2e}"
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4f}"
    return "-" if value is None else visible(str(value))
