"""Flags that two or more commands share, each declared once."""

from copy import copy
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from stages.core.runtime.errors import InputError, clip, clip_all


class Command(TyperCommand):
    """Refuses a flag that takes one value and was given two, of which typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        single = [
            each for each in self.params if isinstance(each, TyperOption) and not each.multiple
        ]
        probe = copy(self)
        probe.params = [copy(each) for each in self.params]
        for each in probe.params:
            each.multiple = isinstance(each, TyperOption)
        given = probe.make_parser(ctx).parse_args(list(args))[0]
        for each in single:
            if len(values := dict.fromkeys(given.get(each.name or "") or ())) > 1:
                if each.secondary_opts:
                    raise InputError(f"give {each.opts[0]} or {each.secondary_opts[0]}, not both")
                raise InputError(
                    f"{each.opts[0]} takes one value, and was given {clip_all(values)}: keep one"
                )
        return super().parse_args(ctx, args)


def parse_auto(flag: str, text: str) -> float | None:
    try:
        return None if text.lower() == "auto" else float(text)
    except ValueError:
        raise InputError(f"{flag} takes a number or `auto`, not {clip(text)}") from None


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
Quiet = Annotated[
    bool, typer.Option("--quiet", "-q", help="Print only warnings, errors and --json.")
]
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
