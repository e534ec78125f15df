"""HTML. Every value passes through `escape` here, and the page allows no script."""

import base64
import re
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from itertools import cycle

from matplotlib.figure import Figure

from stages.core.planning.plots import render

_OPEN_ROWS = 20
_MOST_ROWS = 1000
# In escaped text, and not in a closing tag.
_SLASH = re.compile("(?<!<)/")
_BAR_COLOURS = ("#1f77b4", "#ff7f0e", "#aab4be")
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2733; background: white;
       max-width: 64rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #d5dbe1 }
dt, small { color: #5a6876; font-size: 13px; font-weight: normal } dd { margin: 0 }
.scroll { overflow-x: auto; margin: 1rem 0 }
.scroll img { min-width: 44rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { text-align: left; vertical-align: top; padding: .3rem 1.2rem .3rem 0;
         border-bottom: 1px solid #edf0f3 }
td:first-child { min-width: 6rem; max-width: 26rem; overflow-wrap: anywhere }
th small, td small, .card > small { display: block }
dl, .grid { display: grid; gap: .6rem 1rem; margin: 1rem 0;
            grid-template-columns: repeat(auto-fill, minmax(min(var(--cell), 100%), 1fr)) }
dl { --cell: 9rem } .grid { --cell: 18rem }
.card { background: #f4f7fa; border-radius: 6px; padding: .6rem .9rem }
.card strong { font-size: 1.7rem } .card ol { margin: .4rem 0 0; padding-left: 1.3rem }
mark { background: #d3efd9; padding: 0 .3rem; border-radius: 3px }
.bar { display: flex; height: .7rem; margin-bottom: .5rem }
img, svg { max-width: 100%; height: auto } circle:hover { stroke: black; stroke-width: 2 }
.warning { background: #fff3d6; padding: .4rem .8rem }
summary { cursor: pointer; padding: .4rem 0; font-weight: 600 }
@media (max-width: 30rem) { td { font-size: 13px } th, table small { font-size: 11px }
                            th, td { padding-right: .5rem } circle { r: 8px } }
"""
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"

# A text, or a text and a note in small print below it.
Cell = str | tuple[str, str]


def document(parts: Iterable[str]) -> str:
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">'
        f"<title>gemb report</title><style>{_STYLE}</style>\n<h1>gemb report</h1>\n"
        + "\n".join(parts)
        + "\n</html>\n"
    )


def section(title: str, parts: Iterable[str]) -> str:
    """Nothing, if it has no parts."""
    content = "\n".join(parts)
    return content and f"<h2>{escape(title)}</h2>\n{content}"


def heading(title: Cell) -> str:
    return f"<h3>{_cell(title)}</h3>"


def folded(title: Cell, parts: Iterable[str]) -> str:
    return f"<details><summary>{_cell(title)}</summary>{''.join(parts)}</details>"


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def warning(text: str) -> str:
    return f'<p class="warning">{escape(text)}</p>'


def grid(parts: Iterable[str]) -> str:
    return f'<div class="grid">{"".join(parts)}</div>'


def number_card(title: str, number: str, note: str) -> str:
    lines = f"{escape(title)}<br><strong>{escape(number)}</strong><small>{escape(note)}</small>"
    return f'<div class="card">{lines}</div>'


def list_card(title: str, note: str, items: Iterable[tuple[Cell, bool]]) -> str:
    """A numbered list, in which each item may be marked."""
    lines = "".join(
        f"<li><mark>{_cell(item)} ✓</mark></li>" if marked else f"<li>{_cell(item)}</li>"
        for item, marked in items
    )
    top = f"<b>{escape(title)}</b><small>{escape(note)}</small>"
    return f'<div class="card">{top}<ol>{lines}</ol></div>'


def facts(texts: Mapping[str, str]) -> str:
    items = (f"<dt>{escape(name)}</dt><dd>{escape(text)}</dd>" for name, text in texts.items())
    return f"<dl>{''.join(f'<div>{item}</div>' for item in items)}</dl>"


def table(header: Sequence[Cell], rows: Sequence[Sequence[Cell]]) -> str:
    """The rest of a long one is folded away."""
    rest = rows[_OPEN_ROWS:_MOST_ROWS]
    title = f"{len(rest):,} more" + (f", of {len(rows):,} in all" if rows[_MOST_ROWS:] else "")
    return _table(header, rows[:_OPEN_ROWS]) + (
        folded(title, [_table(header, rest)]) if rest else ""
    )


def _table(header: Sequence[Cell], rows: Sequence[Sequence[Cell]]) -> str:
    # A path in a header may break after a slash, so that more columns fit a small screen.
    lines = ["".join(f"<th>{_SLASH.sub('/<wbr>', _cell(each))}</th>" for each in header)]
    lines += ["".join(f"<td>{_cell(each)}</td>" for each in row) for row in rows]
    return scrolling(f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>")


def scrolling(part: str) -> str:
    """For what may be wider than a small screen."""
    return f'<div class="scroll">{part}</div>'


def picture(figure: Figure, caption: str) -> str:
    data = base64.b64encode(render(figure, "svg")).decode()
    return f'<img alt="{escape(caption)}" src="data:image/svg+xml;base64,{data}">'


def bars(rows: Sequence[tuple[Cell, Mapping[str, float]]]) -> str:
    """A stacked bar for each row. All have the same parts."""
    longest = max(sum(parts.values()) for _, parts in rows) or 1
    colours, lines = dict(zip(rows[0][1], cycle(_BAR_COLOURS))), []
    for title, parts in rows:
        spans = "".join(
            f'<span style="width: {size / longest:.1%}; background: {colours[name]}"></span>'
            for name, size in parts.items()
        )
        lines.append(f'<div>{_cell(title)}</div><div class="bar">{spans}</div>')
    return "".join(lines) + _legend(colours)


def scatter(points: Iterable[tuple[float, float, str, str]], legend: Mapping[str, str]) -> str:
    """Points are (x, y, colour, name), within 0 to 1. A name shows under the pointer."""
    dots = "".join(
        f'<circle cx="{10 + 940 * x:.0f}" cy="{10 + 580 * y:.0f}" r="4" fill="{colour}">'
        f"<title>{escape(name)}</title></circle>"
        for x, y, colour, name in points
    )
    return f'<svg viewBox="0 0 960 600" role="img" opacity=".85">{dots}</svg>{_legend(legend)}'


def _legend(colours: Mapping[str, str]) -> str:
    keys = " ".join(
        f'<span style="color: {colour}">●</span>&nbsp;{escape(name)}'
        for name, colour in colours.items()
    )
    return f"<p>{keys}</p>"


def _cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return escape(cell)
    return f"{escape(cell[0])} <small>{escape(cell[1])}</small>"
