"""Figures as bytes, and the picture of a schedule."""

import io

import matplotlib
import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from stages.core.graph.schedule import residence
from stages.core.runtime.job import Summary

_COLOURS = {"on disk": "white", "in the buffer": "#a6c8e6", "just loaded": "#d1495b"}


def render(figure: Figure, kind: str) -> bytes:
    """As png, svg or pdf. With no date and no random ids, equal figures give equal bytes."""
    no_date = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
    with matplotlib.rc_context({"svg.hashsalt": "gemb"}):
        figure.savefig(drawn := io.BytesIO(), format=kind, dpi=110, metadata=no_date)
    return drawn.getvalue()


def schedule_figure(states: np.ndarray, summary: Summary) -> Figure:
    partitions = summary["partitions"]
    held = residence(states, partitions)
    held[1:] += held[1:] > held[:-1]
    first_met = np.zeros((partitions, partitions), int)
    for step in reversed(range(len(states))):
        first_met[np.ix_(states[step], states[step])] = step

    figure = Figure(figsize=(11, 4), layout="constrained")
    timeline, buckets = figure.subplots(1, 2, width_ratios=[2, 1])
    colours = ListedColormap(list(_COLOURS.values()))
    timeline.imshow(held.T, cmap=colours, vmin=0, vmax=2, aspect="auto", interpolation="nearest")
    timeline.set(xlabel="swap", ylabel="partition")
    image = buckets.imshow(first_met, interpolation="nearest")
    buckets.set(xlabel="tail partition", ylabel="head partition")
    figure.colorbar(image, label="swap at which the bucket can first train")
    for axis in (timeline.xaxis, timeline.yaxis, buckets.xaxis, buckets.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    legend = [Patch(facecolor=c, edgecolor="grey", label=name) for name, c in _COLOURS.items()]
    figure.legend(handles=legend, loc="outside lower left", ncols=3, frameon=False)
    figure.suptitle(
        f"{summary['strategy']} order: {partitions} partitions, a buffer of {summary['buffer']}, "
        f"{summary['swaps']} swaps (lower bound {summary['lower_bound']})"
    )
    return figure
