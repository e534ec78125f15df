"""Writes gemb/commands.py from the commands' flags: run `python -m gemb_cli.bindings`."""

import inspect
import keyword
import re
from collections.abc import Callable
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin

from typer.models import ArgumentInfo

from gemb_cli.main import COMMANDS

TARGET = Path(__file__).parents[1] / "gemb" / "commands.py"
_TOP = '''"""A function for each command. `python -m gemb_cli.bindings` writes this file."""

from __future__ import annotations

from typing import Literal

from gemb._running import run
from gemb._training import run_both
from gemb._values import Location, Name, Repeated, Result, Spec, Table
from gemb.model import Model
'''
_TRAIN = """Partition edges and train a model on them.

`head`, `tail`, `relation`, `weight` and `time` name the columns. `out` keeps the work, as
`out/graph` and `out/model`; without it, the files last as long as the Model. The other keywords
are the flags of `gemb partition` and `gemb train-embeddings`."""
_ONLY_FOR_SHELLS = ("json", "watch_stdin")
_NOT_TABLES = re.compile("to|plot|topology|address_file|token_file|tls_.*")
_TEXTS = {"NODE": "Name", "R": "Name", "SPEC": "Spec", "K,K": "Spec"}


class _Parameter(NamedTuple):
    name: str
    hint: str
    default: Any = None
    is_positional: bool = False

    def __str__(self) -> str:
        if self.default is inspect.Parameter.empty:
            return f"{self.name}: {self.hint}"
        optional = " | None" if self.default is None else ""
        return f"{self.name}: {self.hint}{optional} = {_literal(self.default)}"


def _literal(value: object) -> str:
    return f'"{value}"' if isinstance(value, str) else repr(value)


def _hint(kind: Any, name: str, metavar: str) -> str:
    origin, inner = get_origin(kind), [each for each in get_args(kind) if each is not NoneType]
    if origin in (Union, UnionType):
        return _hint(inner[0], name, metavar)
    if origin is list:
        return f"Repeated[{_hint(inner[0], name, metavar)}]"
    if origin is Literal:
        return f"Literal[{', '.join(map(_literal, inner))}]"
    if kind is Path or metavar.endswith("FILE"):
        is_table = re.search("FILE|DATA|EDGES", metavar) and not _NOT_TABLES.fullmatch(name)
        return "Table" if is_table else "Location"
    # Like `auto|X`: a word or a number.
    if kind is str and "|" in metavar and re.search(r"\b[A-Z]\b", metavar):
        return "str | float"
    return _TEXTS.get(metavar, "str") if kind is str else kind.__name__


def _parameter(declared: inspect.Parameter) -> _Parameter:
    kind, info = get_args(declared.annotation)
    name, metavar = declared.name, info.metavar or ""
    is_positional = isinstance(info, ArgumentInfo)
    if is_positional:
        name = "edges" if "EDGES" in metavar else name
    elif isinstance(info.default, str):
        # Inside Annotated, typer keeps an option's first spelling as its `default`.
        name = info.default.partition("/")[0].removeprefix("--").replace("-", "_")
    name += "_" if keyword.iskeyword(name) else ""
    default = True if name == "quiet" else declared.default
    return _Parameter(name, _hint(kind, name, metavar), default, is_positional)


def _parameters(command: Callable[..., None]) -> dict[str, _Parameter]:
    """Arguments come first. One that shares its name with a flag serves for both."""
    found = map(_parameter, inspect.signature(command).parameters.values())
    parameters: dict[str, _Parameter] = {}
    for each in sorted(found, key=lambda each: not each.is_positional):
        if each.name not in _ONLY_FOR_SHELLS:
            parameters.setdefault(each.name, each)
    return parameters


def _function(
    name: str, parameters: dict[str, _Parameter], result: str, doc: str, call: str
) -> str:
    arguments = [each for each in parameters.values() if each.is_positional]
    keywords = [each for each in parameters.values() if not each.is_positional]
    lines = [f"{each}," for each in (*arguments, "*", *keywords)]
    body = [*f'"""{doc}\n"""'.splitlines(), f"return {call}"]
    return f"def {name}(\n{_indented(lines)}\n) -> {result}:\n{_indented(body)}\n"


def _indented(lines: list[str]) -> str:
    return "\n".join(f"    {line}".rstrip() for line in lines)


def _command(command: Callable[..., None]) -> str:
    name, purpose = command.__name__, inspect.cleandoc(command.__doc__ or "").partition("\n\n")[0]
    doc = f"{purpose}\n\nThe keywords are the flags of `gemb {name.replace('_', '-')} --help`."
    return _function(name, _parameters(command), "Result", doc, f"run({name}, locals())")


def _train() -> str:
    commands = {command.__name__: command for command in COMMANDS}
    first, second = (_parameters(commands[name]) for name in ("partition", "train_embeddings"))
    del second["graph"], second["order"]
    roles = ("head", "tail", "relation", "weight", "time")
    parameters = {
        **{role: _Parameter(role, "Name") for role in roles},
        **first,
        **second,
        "out": _Parameter("out", "Location"),
    }
    call = "run_both(partition, train_embeddings, locals())"
    return _function("train", parameters, "Model", _TRAIN, call)


def source() -> str:
    names = sorted(["train", *(command.__name__ for command in COMMANDS)])
    listed = _indented([f'"{name}",' for name in names])
    return "\n\n".join([f"{_TOP}\n__all__ = [\n{listed}\n]\n", _train(), *map(_command, COMMANDS)])


if __name__ == "__main__":
    TARGET.write_text(source())
