"""Curves and bars."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

Rows = Sequence[Mapping[str, Any]]
_LOGARITHMIC = ("gradient_norm", "disagreement")


def curves(rows: Rows, across: str, keys: Sequence[str]) -> Figure:
    """A panel for each of `keys` that the rows hold, and that is not 0 throughout."""
    shown = [key for key in keys if any(row.get(key) for row in rows)] or keys[:1]
    figure = Figure((10, 2.6), layout="constrained")
    for axes, key in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown, strict=True):
        own = [row for row in rows if row.get(key) is not None]
        axes.plot(
            [row[across] for row in own], [row[key] for row in own], marker="." * (len(own) < 40)
        )
        axes.set(xlabel=across, ylabel=key, yscale="log" if key in _LOGARITHMIC else "linear")
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def time_bars(seconds: Sequence[tuple[str, Mapping[str, float]]]) -> Figure:
    """A stacked bar for each (artifact, its seconds by use)."""
    figure = Figure((10, 1.1 + 0.25 * len(seconds)), layout="constrained")
    axes, ends = figure.subplots(), [0.0] * len(seconds)
    for use in dict.fromkeys(use for _, uses in seconds for use in uses):
        widths = [uses.get(use, 0.0) for _, uses in seconds]
        axes.barh(range(len(seconds)), widths, left=ends, label=use)
        ends = [end + width for end, width in zip(ends, widths, strict=True)]
    names = [name[-40:].encode(errors="replace").decode() for name, _ in seconds]
    axes.set_yticks(range(len(seconds)), names, parse_math=False)
    axes.set(xlabel="seconds", ylim=(len(seconds) - 0.5, -0.5), xlim=(0, 1.02 * max(ends) or 1))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure
