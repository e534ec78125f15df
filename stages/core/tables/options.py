"""The options that say how a text file is laid out."""

import re
from dataclasses import dataclass
from typing import Annotated

from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.options import Option, Options

FORMATS = ("table", "networkx", "adjlist", "mtx", "ntriples")
_SEPARATORS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}

Columns = Annotated[
    str | None,
    Option(
        "The columns' roles, by position (head,tail,weight,_) or by name (head=user,tail=item).",
        "SPEC",
    ),
]


@dataclass(frozen=True)
class TextFormat(Options):
    """What the user said about a text file. None leaves it to the file's first lines."""

    delimiter: Annotated[
        str | None, Option("The separator: a character, `tab`, or `space` for any blanks.", "C")
    ] = None
    header: Annotated[bool | None, Option("Whether the first row names the columns.")] = None
    comments: Annotated[bool | None, Option("Whether all # and % lines are comments.")] = None
    quotes: Annotated[bool | None, Option("Whether double quotes wrap fields.")] = None
    skip_lines: Annotated[int, Option("The lines to skip at each file's top.", "N", low=0)] = 0
    format: Annotated[
        str | None,
        Option(
            "The edges' format. Default: table, unless the file has a sure sign of another.",
            choices=FORMATS,
        ),
    ] = None

    @property
    def separator(self) -> str | None:
        if self.delimiter is None:
            return None
        delimiter = _SEPARATORS.get(self.delimiter.lower(), self.delimiter)
        if not re.fullmatch(r'[^"\r\n]|[^\w"\r\n]{2,8}', delimiter):
            raise InputError(
                f"--delimiter takes one character, a few marks like ::, tab or space, not "
                f"{clip(self.delimiter)}"
            )
        return delimiter

    @property
    def flags(self) -> dict[str, bool]:
        """The flags that were given, for `Progress.no_effect`."""
        given = {name: value for name, value in vars(self).items() if value or value is False}
        if self.format == "table":
            del given["format"]
        return {name if value else f"no_{name}": True for name, value in given.items()}
