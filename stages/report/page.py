"""The macros of page.html, as functions. They escape all text but each other's results."""

import base64
import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from stages.core.planning.plots import render

# A text, or a text and a note in small print below it.
Cell = str | tuple[str, str]


def _svg_base64(figure: Figure) -> str:
    return base64.b64encode(render(figure, "svg")).decode()


def _breaking_at_slashes(html: Markup) -> Markup:
    """Let a path break after each slash that is not in a closing tag, to fit a small screen."""
    return Markup(re.sub("(?<!<)/", "/<wbr>", html))


_environment = Environment(
    loader=PackageLoader("stages.report", ""),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters |= {"svg_base64": _svg_base64, "breaking_at_slashes": _breaking_at_slashes}
_macros: Any = _environment.get_template("page.html").module

document = _macros.document
section = _macros.section
heading = _macros.heading
paragraph = _macros.paragraph
warning = _macros.warning
grid = _macros.grid
scrolling = _macros.scrolling
folded = _macros.folded
number_card = _macros.number_card
list_card = _macros.list_card
facts = _macros.facts
table = _macros.table
picture = _macros.picture
bars = _macros.bars
scatter = _macros.scatter
