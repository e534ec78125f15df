"""Each result beside its baseline and the run before it, and then by relation or by class."""

from collections.abc import Iterator

from stages.core.runtime.job import Summary
from stages.core.scores.label_validation import LOWER_IS_BETTER
from stages.evaluate.gates import method, question_of
from stages.report import page
from stages.report.entries import Entry
from stages.report.words import metrics_in, name_of, range_text, text_of

_BASELINES = {
    "popularity": "Offering the most popular",
    "recent_popularity": "Offering the recent chart",
    "own_history": "Offering the user's own items",
    "resource_allocation": "Offering shared neighbours",
}
_GROUPS = {"warm": "Users with a history", "cold": "New users"}


def results(reports: list[Entry]) -> Iterator[str]:
    """Reports that answer one question share a table, and the last of them leads it."""
    groups: dict[str, list[Entry]] = {}
    for each in reports:
        groups.setdefault(_title(each.summary), []).append(each)
    for title, runs in groups.items():
        if runs[-1].is_previous:
            yield page.warning(f"{runs[-1].label} answers another question, and is left out.")
            continue
        yield page.heading(title)
        yield page.grid(_headline(runs))
        yield _metrics(runs)
        yield from _by_group(runs[-1].summary)
        yield from _calibration(runs[-1].summary)
        yield from _by_relation(runs[-1], _before(runs))
        yield from _by_class(runs[-1], _before(runs))


def routes(summary: Summary) -> Iterator[str]:
    """What `gemb label` has tried."""
    metric, labels = summary["metric"], summary["labels"]
    yield page.paragraph(
        f"The route that was kept is {summary['route']}, made of {', '.join(summary['members'])}. "
        f"The routes learnt from {labels['train']:,} labels, and were compared on "
        f"{labels['valid']:,} ({summary['validation']})."
    )
    figures = {**summary["routes"], "One answer for all nodes": summary["baseline"]}
    rows: list[list[page.Cell]] = [[name, text_of(each, metric)] for name, each in figures.items()]
    yield page.table(["Route", name_of(f"valid_{metric}")], rows)


def _title(summary: Summary) -> str:
    if "protocol" not in summary:
        return "Predicting numbers" if "rmse" in summary else "Predicting labels"
    within = ", each among the nodes of its type" if summary.get("typed") else ""
    return f"Finding held-out edges: {question_of(summary)}{within}"


def _method(run: Entry) -> str:
    return method(run.summary, run.artifact.manifest["options"].get("seed", 0))


def _before(runs: list[Entry]) -> Entry | None:
    """The run that the last is compared with: a previous one, or else the one listed before it."""
    alike = [each for each in runs[:-1] if _method(each) == _method(runs[-1])]
    same_name = [each for each in alike if each.artifact.path.name == runs[-1].artifact.path.name]
    choices = same_name or [each for each in alike if each.is_previous] or alike
    return choices[-1] if choices else None


def _baselines(summary: Summary) -> list[tuple[str, Summary]]:
    """Each thing that needs no model, and its metrics."""
    if "popularity" in summary:
        others = summary.get("baselines") or {"popularity": summary["popularity"]}
        return [(_BASELINES.get(key) or name_of(key), each) for key, each in others.items()]
    if "random_mrr" in summary:
        return [("Guessing at random", {"mrr": summary["random_mrr"]})]
    if "commonest_class" in summary:
        return [("Always the commonest class", summary["commonest_class"])]
    return [("Always the mean", {"r2": 0.0})] if "r2" in summary else []


def _headline(runs: list[Entry]) -> Iterator[str]:
    run = runs[-1]
    key, name, meaning = metrics_in(run.summary)[0]
    value = run.summary[key]
    if interval := range_text(run.summary, key):
        meaning += f". Its 95% range is {interval}."
    yield page.number_card(f"{name} ({run.name})", text_of(value, key), meaning)
    others = [
        (f"Baseline: {title.lower()}", own.get(key)) for title, own in _baselines(run.summary)
    ]
    if before := _before(runs):
        title = "The previous run" if before.is_previous else "The run listed before"
        others.append((f"{title}: {before.name}", before.summary.get(key)))
    for title, other in others:
        if other is not None:
            yield page.number_card(title, text_of(other, key), _verdict(value, other, key))


def _verdict(value: float, other: float, key: str) -> str:
    if value == other:
        return "This run scores the same"
    side = "better" if (value < other) == (key in LOWER_IS_BETTER) else "worse"
    if other > 0 and value >= 2 * other and side == "better":
        return f"This run scores {value / other:,.1f} times as much"
    return (
        f"This run is {abs(value / other - 1):.1%} {side}" if other > 0 else f"This run is {side}"
    )


def _metrics(runs: list[Entry]) -> str:
    columns = [(each.label, each.summary) for each in reversed(runs)]
    columns[1:1] = _baselines(runs[-1].summary)
    rows: list[list[page.Cell]] = [
        [(name, meaning), *(text_of(values.get(key), key) for _, values in columns)]
        for key, name, meaning in metrics_in(runs[-1].summary)
        # With one class a row, these add nothing to accuracy.
        if not (key.startswith("micro_f1") and "accuracy" in runs[-1].summary)
    ]
    unit = "edges" if "edges" in runs[-1].summary else "rows"
    notes = [f"Measured on {_method(runs[-1])} ({runs[-1].summary[unit]:,} {unit})."]
    notes += [
        f"{each.label} was measured on {_method(each)}, so its figures are not comparable."
        for each in runs
        if _method(each) != _method(runs[-1])
    ]
    header = ["Metric", *(label for label, _ in columns)]
    return page.table(header, rows) + page.paragraph(" ".join(notes))


def _by_group(summary: Summary) -> Iterator[str]:
    groups = {title: summary[key] for key, title in _GROUPS.items() if key in summary}
    if groups:
        metrics = [each for each in metrics_in(summary) if each[0] in summary["warm"]]
        rows = [
            [title, f"{own['users']:,}", *(text_of(own[key], key) for key, _, _ in metrics)]
            for title, own in groups.items()
        ]
        yield page.table(["Group", "Users", *(name for _, name, _ in metrics)], rows)
    if summary.get("coverage") is not None:
        yield page.paragraph(f"{summary['coverage']:.1%} of the items are in some user's list.")


def _calibration(summary: Summary) -> Iterator[str]:
    if bands := summary.get("calibration"):
        yield page.heading("Are the probabilities right?")
        yield page.paragraph(
            "The first ten answers of each list, by their probability. On average it is off by "
            f"{summary['calibration_error']:.3f}."
        )
        rows: list[list[page.Cell]] = [
            [
                f"{each['from']:.0%} to {each['from'] + 0.1:.0%}",
                f"{each['answers']:,}",
                *(f"{each[key]:.1%}" for key in ("probability", "true")),
            ]
            for each in bands
        ]
        yield page.table(["Band", "Answers", "Mean probability", "Share that is true"], rows)


def _by_relation(run: Entry, before: Entry | None) -> Iterator[str]:
    rows = run.summary.get("per_relation", [])
    if len(rows) > 1:
        ends = [end for end in ("tails", "heads") if end in rows[0]]
        rows = [{**row, **{end: row[end]["mrr"] for end in ends}} for row in rows]
        columns = {"mrr": "Overall", **{end: f"Finding the {end[:-1]}" for end in ends}}
        columns |= {"random_mrr": "At random"} if "random_mrr" in rows[0] else {}
        yield page.heading("Mean reciprocal rank by relation")
        yield _breakdown(rows, "relation", "edges", columns, before)


def _by_class(run: Entry, before: Entry | None) -> Iterator[str]:
    if rows := run.summary.get("per_class"):
        yield page.heading(("By class", run.name))
        yield page.paragraph(
            "Precision is the share of a class's predictions that are right, and recall the share "
            "of its rows that are found. F1 balances the two."
        )
        columns = {key: name_of(key) for key in ("f1", "precision", "recall")}
        yield _breakdown(rows, "class", "rows", columns, before)


def _breakdown(
    rows: list[Summary], unit: str, count: str, columns: dict[str, str], before: Entry | None
) -> str:
    """The largest first. The first of `columns` is also given for the run `before`."""
    main, header = next(iter(columns)), [name_of(unit), name_of(count), *columns.values()]
    earlier: dict[str, str] = {}
    if before:
        earlier = {row[unit]: f"{row[main]:.4f}" for row in before.summary.get(f"per_{unit}", [])}
    lines: list[list[page.Cell]] = []
    for row in sorted(rows, key=lambda row: -row[count]):
        figures = (f"{row[key]:.4f}" for key in columns)
        lines.append([text_of(row[unit], unit), f"{row[count]:,}", *figures])
        lines[-1] += [earlier.get(row[unit], "-")] if earlier else []
    last = [(columns[main], before.label)] if before and earlier else []
    return page.table([*header, *last], lines)
