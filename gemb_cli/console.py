"""Progress on stderr, and results on stdout."""

import json
import logging
import os
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

from gemb_cli.streams import write_out
from stages.core.runtime.cache import private_folder
from stages.core.runtime.errors import visible
from stages.core.runtime.job import Progress, Summary
from stages.core.runtime.units import (
    format_duration,
    format_setting,
    format_value,
    is_table,
)


class _Warnings(Progress):
    """The progress of `--quiet`, which shows warnings alone."""

    def show_warning(self, message: str) -> None:
        print("gemb: warning:", message, file=sys.stderr, flush=True)


class _Lines(Progress):
    """Progress as timestamped lines, for a log."""

    _interval = 15.0

    def __init__(self) -> None:
        super().__init__()
        self._task = ""
        self._since = self._shown = 0.0
        self._first = 0

    def note(self, message: str) -> None:
        print(time.strftime("%Y-%m-%d %H:%M:%S"), visible(message), file=sys.stderr, flush=True)

    def advance(self, task: str, done: int, total: int | None, unit: str) -> None:
        now = time.monotonic()
        if task != self._task or done < self._first:
            self._task, self._since, self._shown, self._first = task, now, now, done
        elif now - self._shown >= self._interval and done > self._first:
            self._shown = now
            rate = (done - self._first) / (now - self._since)
            left = f", {format_duration((total - done) / rate)} left" if total else ""
            self._show(task, done, total, f"{rate:,.0f} {unit}/s{left}")

    def _show(self, task: str, done: int, total: int | None, pace: str) -> None:
        self.note(f"{task}: {f'{done / total:.0%}' if total else f'{done:,}'}, {pace}")


class _Bar(_Lines):
    """Progress as one live bar, for a terminal."""

    _interval = 0.1

    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        super().__init__()
        self.live = progress.Progress(
            progress.TextColumn("{task.description}"),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TextColumn("{task.fields[pace]}"),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self._bar = self.live.add_task("", pace="", total=None, visible=False)

    def note(self, message: str) -> None:
        self.live.console.print(
            visible(message), markup=False, highlight=False, emoji=False, soft_wrap=True
        )

    def _show(self, task: str, done: int, total: int | None, pace: str) -> None:
        self.live.update(
            self._bar, description=task, completed=done, total=total, pace=pace, visible=True
        )


@contextmanager
def open_progress(quiet: bool, given: Progress | None = None) -> Iterator[Progress]:
    progress = given or (_Warnings() if quiet else _Bar() if sys.stderr.isatty() else _Lines())
    with progress.live if isinstance(progress, _Bar) else nullcontext():
        yield progress


def set_up_charts() -> None:
    """Call it before importing matplotlib, which would tell a quiet run about its fonts."""
    os.environ.setdefault("MPLCONFIGDIR", private_folder())
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    # A folder's name may have letters that the charts' font lacks.
    warnings.filterwarnings("ignore", "Glyph")


def show(summary: Summary, as_json: bool, quiet: bool, on_stderr: bool = False) -> None:
    write = partial(print, file=sys.stderr) if on_stderr else write_out
    if as_json:
        write(json.dumps(summary, allow_nan=False))
    elif not quiet:
        paragraphs = filter(None, _paragraphs(summary))
        write("\n\n".join("\n".join(map(visible, lines)) for lines in paragraphs))


def _paragraphs(summary: Summary) -> Iterator[list[str]]:
    # Warnings have gone to stderr already.
    facts = {key: value for key, value in summary.items() if key != "warnings" and value != []}
    if facts.get("reused") is False:
        del facts["reused"]
    settings = facts.pop("settings", {})
    tables = [facts.pop(key) for key in list(facts) if is_table(facts[key])]
    yield _aligned({key: format_value(value, key) for key, value in facts.items()})
    if settings:
        lines = _aligned({key: format_setting(value, key) for key, value in settings.items()})
        yield ["settings", *(f"  {line}" for line in lines)]
    yield from map(_table, tables)


def _aligned(texts: dict[str, str]) -> list[str]:
    width = max(map(len, texts), default=0)
    return [f"{key:<{width}}  {text}" for key, text in texts.items()]


def _table(rows: list[dict[str, Any]]) -> list[str]:
    keys = list(dict.fromkeys(key for row in rows for key in row))
    cells = [keys, *([format_value(row.get(key), key) for key in keys] for row in rows)]
    widths = [min(60, max(map(len, column))) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
