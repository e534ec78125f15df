"""The commands' declarations, as the keywords of Python functions."""

import importlib
import importlib.util
import inspect
import keyword
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stages.core.runtime.options import Flag

ROOT = Path(__file__).parents[1]
Keywords = dict[str, "Flag"]
_ONLY_FOR_SHELLS = ("json", "watch_stdin")


def _import_aside() -> ModuleType:
    """`gemb_cli.commands`, imported so that the caller may still have a `stages` of its own."""

    def take_out() -> dict[str, ModuleType]:
        ours = [name for name in list(sys.modules) if name.split(".")[0] in ("stages", "gemb_cli")]
        return {name: sys.modules.pop(name) for name in ours}

    before = take_out()
    try:
        spec = importlib.util.spec_from_file_location("stages", ROOT / "stages/__init__.py")
        assert spec
        sys.modules["stages"] = importlib.util.module_from_spec(spec)
        return importlib.import_module("gemb_cli.commands")
    finally:
        take_out()
        sys.modules.update(before)


_commands = _import_aside()
COMMANDS: dict[str, Callable[..., None]] = {each.__name__: each for each in _commands.COMMANDS}


def keywords_of(command: str, but: str = "") -> Keywords:
    """The arguments come first. `partition`'s EDGES and `--edges` are one keyword."""
    keywords: Keywords = {}
    for name, flag in _commands.flags_by_name(COMMANDS[command]).items():
        if name not in (*_ONLY_FOR_SHELLS, *but.split()):
            name = "edges" if name == "paths" else name
            keywords.setdefault(f"{name}_" if keyword.iskeyword(name) else name, flag)
    return keywords


def _signature_of(keywords: Keywords, first: Iterable[str] = ()) -> inspect.Signature:
    """None leaves an option to its default. `first` are parameters that go before, like `self`."""
    kinds = inspect.Parameter
    parameters = [kinds(name, kinds.POSITIONAL_OR_KEYWORD, default=None) for name in first]
    for name, flag in keywords.items():
        kind = kinds.POSITIONAL_OR_KEYWORD if flag.option.is_argument else kinds.KEYWORD_ONLY
        default = kinds.empty if flag.default is kinds.empty else None
        # `quiet` alone is on in Python and off in the shell.
        parameters.append(kinds(name, kind, default=True if name == "quiet" else default))
    return inspect.Signature(parameters)


def declare(function: Any, keywords: Keywords, first: Iterable[str] = ()) -> None:
    """Let `help` and a notebook show the keywords, each with its flag's help."""
    function.__signature__ = _signature_of(keywords, first)
    lines = [f"{name}: {flag.option.help}" for name, flag in keywords.items()]
    function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__), "", *lines])


def bound(function: Any, /, *arguments: Any, **named: Any) -> dict[str, Any]:
    """A declared function's arguments by keyword, with the defaults. It refuses unknown ones."""
    given = function.__signature__.bind(*arguments, **named)
    given.apply_defaults()
    return given.arguments
