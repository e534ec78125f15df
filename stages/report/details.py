"""What differs between runs, where the time went, and all that each artifact says of itself."""

from collections.abc import Iterator

from stages.core.planning.plots import schedule_figure
from stages.core.runtime.job import Summary
from stages.core.runtime.units import format_duration, is_table
from stages.core.storage import npy
from stages.report import page
from stages.report.entries import Entry, of_kind
from stages.report.words import name_of, setting_text, text_of

_SHOWN_ELSEWHERE = ("per_relation", "per_class", "settings", "warnings", "routes")
# These follow from other settings.
_IMPLIED_SETTINGS = ("cold_lr", "chunks", "piece_edges", "stage", "type_spread")
_TIME_COLOURS = {"learning": "#1f77b4", "waiting for data": "#ff7f0e", "other work": "#aab4be"}
_CHANGES = {
    "new_nodes": "The share of the nodes that the earlier run lacked",
    "lost_nodes": "The share of the earlier nodes that are gone",
    "new_edges": "The share of the edges that the earlier run lacked",
    "lost_edges": "The share of the earlier edges that are gone",
    "swapped": "0, unless the new edges fit the earlier model better backwards",
    "random_edges": "0 if the earlier model knows the new edges as well as usual, 1 if not at all",
    "respelt": "The share of the new edges with a known id whose leading zeros have changed",
    "too_low": "0, unless fewer of the new rows than usual pass the least weight",
    "unknown_tails": "0, unless more of the new edges than usual go to unknown items",
    "score": "The score of this model on the held-out edges",
    "earlier_score": "The score of the earlier model on the same edges",
    "drift": "0 if each node's vector points as before, 1 if they are unrelated",
}


def warnings(entries: list[Entry]) -> Iterator[str]:
    for each in entries:
        for text in each.summary["warnings"]:
            yield page.warning(f"{each.name}: {text}")


def changes(comparisons: list[Entry]) -> Iterator[str]:
    """Comparisons of two graphs and of their models say the same of nodes: it is shown once."""
    cards = dict.fromkeys(
        page.number_card(name_of(key), text_of(each.summary[key], key), meaning)
        for key, meaning in _CHANGES.items()
        for each in comparisons
        if each.summary.get(key) is not None
    )
    if cards:
        yield page.grid(cards)


def differences(entries: list[Entry]) -> Iterator[str]:
    for kind in ("graph", "model", "fit"):
        if len(runs := of_kind(entries, kind)[::-1]) < 2:
            continue
        settings, rows = [_settings(each) for each in runs], []
        for key in dict.fromkeys(key for own in settings for key in own):
            texts = [setting_text(own.get(key), key) for own in settings]
            rows += [[name_of(key), *texts]] if len(set(texts)) > 1 else []
        if rows:
            yield page.table([f"Setting of the {kind}", *(each.label for each in runs)], rows)
        else:
            yield page.paragraph(f"The {kind}s have the same settings.")


def _settings(entry: Entry) -> Summary:
    settings = entry.summary.get("settings") or entry.artifact.manifest["options"]
    return {key: value for key, value in settings.items() if key not in _IMPLIED_SETTINGS}


def times(entries: list[Entry]) -> Iterator[str]:
    rows: list[tuple[page.Cell, dict[str, float]]] = []
    for each in entries:
        learning = each.summary.get("train_seconds") or each.summary.get("fit_seconds", 0.0)
        waiting = each.summary.get("io_wait_seconds", 0.0)
        # After a resume, only the last process has recorded its other work.
        rest = max(0.0, each.artifact.manifest["seconds"] - learning)
        uses = {"learning": learning - waiting, "waiting for data": waiting, "other work": rest}
        total = learning + rest
        rows.append(((each.name, format_duration(total) if total > 10 else f"{total:.1f} s"), uses))
    longest = max(sum(uses.values()) for _, uses in rows) or 1
    yield page.bars(rows, _TIME_COLOURS, longest)


def everything(entry: Entry) -> str:
    summary, kind = entry.summary, entry.artifact.kind
    rest = {key: summary[key] for key in summary if key not in _SHOWN_ELSEWHERE}
    facts = {key: value for key, value in rest.items() if value != [] and not is_table(value)}
    parts = [page.facts({name_of(key): text_of(value, key) for key, value in facts.items()})]
    if settings := summary.get("settings"):
        texts = {name_of(key): setting_text(value, key) for key, value in settings.items()}
        parts += [page.heading("Settings"), page.facts(texts)]
    for rows in filter(is_table, rest.values()):
        keys = list(dict.fromkeys(key for row in rows for key in row))
        cells = [[text_of(row.get(key), key) for key in keys] for row in rows]
        parts.append(page.table([name_of(key) for key in keys], cells))
    if kind == "order":
        figure = schedule_figure(npy.load(entry.artifact.file("states")), summary)
        parts.append(page.scrolling(page.picture(figure, "The schedule of swaps")))
    return page.folded((entry.name, kind), parts)
