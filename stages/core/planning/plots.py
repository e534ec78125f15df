"""Figures as bytes, and the pictures of a schedule and of rounds."""

import io

import matplotlib
import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from stages.core.planning.rounds import Assignment, buckets_of
from stages.core.planning.schedule import residence
from stages.core.runtime.job import Summary
from stages.core.runtime.units import format_size

_COLOURS = {"on disk": "white", "in the buffer": "#a6c8e6", "just loaded": "#d1495b"}


def render(figure: Figure, kind: str) -> bytes:
    """The figure as png, svg or pdf. It has no date or random id, so its bytes repeat."""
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


def rounds_figure(assignment: Assignment, summary: Summary) -> Figure:
    # One row and column more take the marks of NO_PARTITION.
    size, (count, workers) = summary["partitions"] + 1, assignment.rounds.shape[:2]
    owners, first_met = np.zeros((size, count), int), np.zeros((size, size), int)
    for number, shares in reversed(list(enumerate(assignment.rounds.reshape(count, workers, -1)))):
        owners[shares, number] = np.arange(workers)[:, None]
        first_met[buckets_of(shares)] = number

    figure = Figure(figsize=(11, 4), layout="constrained")
    timeline, buckets = figure.subplots(1, 2, width_ratios=[3, 2])
    for axes, values, colours, label in (
        (timeline, owners[:-1], "turbo", "rank that has the partition"),
        (buckets, first_met[:-1, :-1], "viridis", "round in which the bucket can first train"),
    ):
        palette, limits = matplotlib.colormaps[colours], (-0.5, values.max() + 0.5)
        image = axes.imshow(
            values,
            palette.resampled(values.max() + 1),
            clim=limits,
            aspect="auto",
            interpolation="nearest",
        )
        figure.colorbar(image, label=label, ticks=MaxNLocator(integer=True))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    timeline.set(xlabel="round", ylabel="partition")
    buckets.set(xlabel="tail partition", ylabel="head partition")
    figure.suptitle(
        f"{workers} ranks, {size - 1} partitions, {count} rounds: "
        f"{format_size(summary['bytes_sent'])} sent an epoch, {summary['idle_share']:.0%} idle"
    )
    return figure
