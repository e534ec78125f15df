"""HTML. Every value passes through `escape` here, and the page allows no script."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from matplotlib.figure import Figure

from stages.core.graph.plots import render
from stages.core.runtime.units import format_setting, format_value

_MOST_ROWS = 50
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2733; background: white;
       max-width: 64rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #d5dbe1 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .2rem 1.4rem .2rem 0; border-bottom: 1px solid #edf0f3 }
dl { display: grid; grid-template-columns: repeat(auto-fill, minmax(12rem, 1fr)); gap: .5rem 1rem }
dt, small { color: #5a6876; font-size: 13px; font-weight: normal } dd { margin: 0 }
img, svg { max-width: 100%; height: auto } circle:hover { stroke: black; stroke-width: 2 }
.warning { background: #fff3d6; padding: .4rem .8rem }
"""
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def document(parts: Iterable[str]) -> str:
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">'
        f"<title>gemb report</title><style>{_STYLE}</style>\n<h1>gemb report</h1>\n"
        + "\n".join(parts)
        + "\n</html>\n"
    )


def heading(title: str, aside: str = "") -> str:
    return f"<h2>{escape(title)} <small>{escape(aside)}</small></h2>"


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def warning(text: str) -> str:
    return f'<p class="warning">{escape(text)}</p>'


def facts(values: Mapping[str, Any]) -> str:
    return _definitions({key: format_value(value, key) for key, value in values.items()})


def settings(values: Mapping[str, Any]) -> str:
    texts = {key: format_setting(value, key) for key, value in values.items()}
    return f"<h3>Settings</h3>{_definitions(texts)}"


def _definitions(texts: Mapping[str, str]) -> str:
    items = (f"<dt>{escape(key)}</dt><dd>{escape(text)}</dd>" for key, text in texts.items())
    return f"<dl>{''.join(f'<div>{item}</div>' for item in items)}</dl>"


def table(rows: Sequence[Mapping[str, Any]]) -> str:
    keys = list(dict.fromkeys(key for row in rows for key in row))
    lines = ["".join(f"<th>{escape(key)}</th>" for key in keys)]
    for row in rows[:_MOST_ROWS]:
        lines.append("".join(f"<td>{escape(format_value(row.get(k), k))}</td>" for k in keys))
    rest = paragraph(f"and {len(rows) - _MOST_ROWS} more") if len(rows) > _MOST_ROWS else ""
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>{rest}"


def picture(figure: Figure, caption: str) -> str:
    data = base64.b64encode(render(figure, "svg")).decode()
    return f'<img alt="{escape(caption)}" src="data:image/svg+xml;base64,{data}">'


def scatter(points: Iterable[tuple[float, float, str, str]], legend: Mapping[str, str]) -> str:
    """Points are (x, y, colour, name), within 0 to 1. A name shows under the pointer."""
    dots = "".join(
        f'<circle cx="{10 + 940 * x:.0f}" cy="{10 + 580 * y:.0f}" r="4" fill="{colour}">'
        f"<title>{escape(name)}</title></circle>"
        for x, y, colour, name in points
    )
    keys = " ".join(
        f'<span style="color: {colour}">●</span>&nbsp;{escape(name)}'
        for name, colour in legend.items()
    )
    return f'<svg viewBox="0 0 960 600" role="img" opacity=".85">{dots}</svg><p>{keys}</p>'
