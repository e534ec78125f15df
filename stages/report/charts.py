"""How runs learned: a chart for each quantity, with all runs on its axes."""

from collections.abc import Iterator, Mapping

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from stages.core.fitting.fit import Fit, Trace
from stages.report import page
from stages.report.entries import Entry, of_kind
from stages.report.words import name_of

_OF_FITS = ("objective", "gradient_norm", "responders", "online_loss", "disagreement")
_LOGARITHMIC = ("gradient_norm", "disagreement")
_MOST_MARKS = 40
_LABEL_LENGTH = 40


def curves(entries: list[Entry]) -> Iterator[str]:
    models = {each.label: _history(each) for each in of_kind(entries, "model")}
    keys = {key for rows in models.values() for row in rows for key in row}
    yield from charts(models, "epoch", ["loss", *sorted(k for k in keys if k[:6] == "valid_")])
    fits = {each.label: _trace(each) for each in of_kind(entries, "fit")}
    yield from charts(fits, "iteration", list(_OF_FITS))


def _history(model: Entry) -> Trace:
    return model.artifact.meta.get("record", {}).get("history", [])


def _trace(fit: Entry) -> Trace:
    trace = Fit(fit.artifact).trace
    for row in trace if fit.summary["method"] == "gossip" else []:
        row["online_loss"] = row["cumulative_loss"] / max(1, row["rows"])
    return trace


def charts(runs: Mapping[str, Trace], across: str, keys: list[str]) -> Iterator[str]:
    """A run keeps its colour throughout, and is left out where it has only zeros or nothing."""
    for key in keys:
        figure = Figure((4.2, 3.2), layout="constrained")
        axes, labels = figure.subplots(), []
        for number, (label, rows) in enumerate(runs.items()):
            if any(row.get(key) for row in rows):
                points = [(row[across], row[key]) for row in rows if row.get(key) is not None]
                marker = "." if len(points) < _MOST_MARKS else ""
                axes.plot(*zip(*points, strict=True), marker=marker, color=f"C{number}")
                labels.append(label[-_LABEL_LENGTH:].encode(errors="replace").decode())
        if not labels:
            continue
        scale = "log" if key in _LOGARITHMIC else "linear"
        axes.set(xlabel=name_of(across), title=name_of(key), yscale=scale)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.spines[["top", "right"]].set_visible(False)
        legend = figure.legend(axes.lines, labels, loc="outside lower center", frameon=False)
        for text in legend.get_texts():
            text.set_parse_math(False)
        yield page.picture(figure, f"{name_of(key)} by {across}: {', '.join(labels)}")
