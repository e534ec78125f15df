"""Time in a report: the dates of a log, and how the score has moved from night to night."""

from collections.abc import Iterator
from pathlib import Path

from stages.core.runtime.job import Summary
from stages.core.storage.artifact import Artifact, is_artifact
from stages.evaluate.gates import best_baseline, question_of
from stages.recipes.pruning import nights_in
from stages.report import page
from stages.report.charts import charts
from stages.report.entries import Entry
from stages.report.words import metrics_in, range_text, text_of

_DATES = {
    ("times", "first"): "First event",
    ("held_out_from", "valid"): "Held out for validation from",
    ("held_out_from", "test"): "Held out for test from",
    ("times", "last"): "Last event",
}


def dates(graphs: list[Entry]) -> Iterator[str]:
    for graph in graphs:
        found = {title: graph.summary.get(key, {}).get(end) for (key, end), title in _DATES.items()}
        if texts := {title: str(date) for title, date in found.items() if date is not None}:
            yield from [page.heading(graph.name)] if len(graphs) > 1 else []
            yield page.facts(texts)


def trend(folder: Path) -> Iterator[str]:
    """The nights in the nightly recipe's OUT that were scored on the latest one's question."""
    nights = [
        (run.name, Artifact.open(run / "graph").summary, Artifact.open(run / "scores").summary)
        for run in nights_in(folder)
        if is_artifact(run / "graph") and is_artifact(run / "scores")
    ]
    if not nights:
        return
    latest = nights[0][2]
    key, name, _ = metrics_in(latest)[0]
    nights = [
        (run, graph, scores)
        for run, graph, scores in nights
        if question_of(scores) == question_of(latest) and scores.get(key) is not None
    ]
    yield page.paragraph(
        "Each night that was scored and is still kept, published or not, on its own held-out "
        "edges. A score that moves together with the baseline's tells of the log, not the model."
    )
    points: dict[str, list[Summary]] = {"Model": [], "Best baseline": []}
    rows: list[list[page.Cell]] = []
    for age, (run, graph, scores) in enumerate(nights):
        best = best_baseline(scores, key)
        baseline = best[1] if best else None
        points["Model"].append({"night": -age, key: scores[key]})
        points["Best baseline"].append({"night": -age, key: baseline})
        rows.append(
            [
                (str(graph.get("times", {}).get("last", -age)), run),
                f"{sum(graph['edges'].values()):,}",
                (text_of(scores[key], key), range_text(scores, key)),
                text_of(baseline, key),
            ]
        )
    yield page.grid(charts(points, "night", [key]))
    yield page.table(["Night", "Edges", name, "Best baseline"], rows)
