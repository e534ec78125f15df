"""Flags that two or more commands share, each declared once."""

from pathlib import Path
from typing import Annotated

import typer

from stages.core.runtime.errors import InputError


def utf8(value: str | None) -> str | None:
    """Names are UTF-8, also where the locale says that the command line is ASCII."""
    try:
        return value and value.encode(errors="surrogateescape").decode()
    except UnicodeError as error:
        raise InputError(f"{value!a} is not UTF-8 text, as all names are") from error


GraphArgument = Annotated[Path, typer.Argument(metavar="GRAPH", help="The --out of `partition`.")]
ModelArgument = Annotated[
    Path, typer.Argument(metavar="MODEL", help="The --out of `train-embeddings`.")
]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The directory to write.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print only errors, and --json.")]
Force = Annotated[bool, typer.Option("--force", help="Redo the work, even if --out is up to date.")]
Seed = Annotated[int, typer.Option(metavar="N", help="Fixes every random draw.")]
Threads = Annotated[
    int | None,
    typer.Option(metavar="N", help="The most cores to use. Default: all."),
]
Memory = Annotated[
    str | None,
    typer.Option(
        metavar="SIZE", help="The budget, like 512M or 4G. Default: half of the machine's limit."
    ),
]
TempDir = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where to spill. Default: inside --out.")
]
CheckpointEvery = Annotated[
    str, typer.Option(metavar="TIME", help="The most work a crash can cost.")
]
Timeout = Annotated[
    str, typer.Option(metavar="TIME", help="Give up on a rank or a sampler that is silent so long.")
]
SizingDim = Annotated[
    int | None, typer.Option(metavar="D", help="Floats a node, to size things for --memory.")
]
Columns = Annotated[
    str | None,
    typer.Option(
        metavar="SPEC",
        help="Roles by position (head,tail,weight,_) or by name (head=user_id,tail=item_id).",
    ),
]
Header = Annotated[
    bool | None, typer.Option("--header/--no-header", help="Whether the first row names columns.")
]
Delimiter = Annotated[
    str | None, typer.Option(metavar="C", help="One character, `tab`, or `space` for any blanks.")
]
Comments = Annotated[
    bool | None,
    typer.Option("--comments/--no-comments", help="Whether all # and % lines are comments."),
]
Quotes = Annotated[
    bool | None, typer.Option("--quotes/--no-quotes", help="Whether double quotes wrap fields.")
]
SkipLines = Annotated[int, typer.Option(metavar="N", help="Lines to skip at each file's top.")]
