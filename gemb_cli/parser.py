"""A command's parser and help, made from the declarations of its options."""

import inspect
from typing import Annotated, Any

import typer

from gemb_cli.commands import Command, call, flags_by_name
from stages.core.runtime.options import REQUIRED, Flag, flag_of
from stages.core.runtime.units import parse_duration


def add_command(app: typer.Typer, command: Command, words: list[str]) -> None:
    """Only a command that the `words` name gets its flags, which saves the others' time."""
    name, doc = command.__name__.replace("_", "-"), inspect.getdoc(command) or ""
    flags = list(flags_by_name(command).values()) if name in words else []

    def run(**given: Any) -> None:
        values = {flag.name: given[flag.field] for flag in flags if given[flag.field]}
        call(
            command,
            {key: each if isinstance(each, list) else [each] for key, each in values.items()},
        )

    run.__signature__ = inspect.Signature([*map(_parameter, flags)])  # type: ignore[attr-defined]
    # The list of commands would otherwise cut each summary short.
    app.command(name, help=doc, short_help=doc.partition("\n")[0])(run)


def _parameter(flag: Flag) -> inspect.Parameter:
    """Typer hands over all the texts that a flag is given, so that `Flag.read` sees a second."""
    option, spelling = flag.option, flag_of(flag.name)
    hint: Any
    if option.is_argument:
        info = typer.Argument(metavar=option.metavar, help=option.help, show_default=False)
        hint = Annotated[list[str], info] if flag.is_repeated else Annotated[str, info]
    elif flag.kind is not bool:
        metavar = option.metavar or "|".join(option.choices)
        hint = Annotated[list[str], typer.Option(spelling, metavar=metavar, help=_help(flag))]
    elif flag.default is False:
        short = ["-q"] if flag.name == "quiet" else []
        hint = Annotated[bool, typer.Option(spelling, *short, help=option.help, show_default=False)]
    else:
        hint = Annotated[
            list[bool], typer.Option(f"{spelling}/--no-{spelling[2:]}", help=option.help)
        ]
    default = REQUIRED if flag.default is REQUIRED else None
    return inspect.Parameter(
        flag.field, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=hint
    )


def _help(flag: Flag) -> str:
    text, default = flag.option.help, flag.default
    if flag.is_repeated:
        return f"{text} It may be repeated."
    if default in (REQUIRED, None, ""):
        return text
    if flag.option.parse is parse_duration:
        default = f"{default / 60:g}m" if default > 60 else f"{default:g}s"
    elif isinstance(default, tuple):
        default = ",".join(map(str, default))
    return f"{text} Default: {default}."
