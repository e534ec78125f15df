"""An option is declared once, as `name: Annotated[type, Option(...)] = default`.

Its flag, its help, its keyword in Python, the check of its range and its place in an artifact's
identity all follow from that. `gemb --help` imports every declaration, so their modules must not
import numpy.
"""

import inspect
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache
from pathlib import Path
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, NamedTuple, get_args, get_origin

from stages.core.runtime.errors import InputError, clip, clip_all
from stages.core.runtime.locations import hide_credentials, local_path, user_path

MAX_DIM = 16_384
MAX_SEED = 2**63 - 1
REQUIRED = inspect.Parameter.empty


@dataclass(frozen=True)
class Option:
    """`metavar` stands for the value in the help. A switch has none, and `choices` need none."""

    help: str
    metavar: str = ""
    _: KW_ONLY
    low: float | None = None
    high: float = math.inf
    # Whether `low` itself is out of range.
    above: bool = False
    choices: Collection[str] = ()
    # Turns the text into the value, where the type's own constructor does not.
    parse: Callable[[str], Any] | None = None
    # False for an input, which has a fingerprint, and for what changes no result.
    stored: bool = True
    # The flag's name, if it is not the field's.
    name: str | None = None
    is_argument: bool = False
    # Whether an address, or in Python a data frame, may take the place of the path.
    is_table: bool = False


class Idle(NamedTuple):
    """Beside an `Option`: the flag has no effect `when` the command's other values say so."""

    when: str
    holds: Callable[[Any], object]


def without(*names: str) -> Idle:
    when = "without " + " or ".join(map(flag_of, names))
    return Idle(when, lambda values: not any(getattr(values, name) for name in names))


def beside(name: str) -> Idle:
    return Idle(f"with {flag_of(name)}", lambda values: getattr(values, name))


class Only(NamedTuple):
    """Beside a class of options: the names, between spaces, of those that a command takes."""

    names: str


@dataclass(frozen=True)
class Flag:
    """A declaration, with all that its annotation and its default say."""

    field: str
    kind: type
    is_repeated: bool
    default: Any
    option: Option
    idle: tuple[Idle, ...] = ()

    @property
    def name(self) -> str:
        return self.option.name or self.field

    def read(self, given: list[Any]) -> Any:
        """The value for the texts, or for a switch the bools, that the flag was given."""
        if self.kind is Path or self.option.is_table:
            given = [hide_credentials(str(text)) for text in given]
        if self.is_repeated:
            return tuple(map(self._parse, given))
        flag, distinct = flag_of(self.name), list(dict.fromkeys(given))
        if len(distinct) > 1 and self.kind is bool:
            raise InputError(f"give {flag} or --no-{flag[2:]}, not both")
        if len(distinct) > 1:
            raise InputError(
                f"{flag} takes one value, and was given {clip_all(distinct)}: keep one"
            )
        self.check(value := self._parse(distinct[0]))
        return value

    def _parse(self, text: Any) -> Any:
        if self.kind is Path and not self.option.parse:
            if self.option.is_table or self.name == "to":
                return user_path(text)
            name = self.option.metavar if self.option.is_argument else flag_of(self.name)
            return local_path(text, name)
        try:
            return (self.option.parse or self.kind)(text)
        except ValueError:
            usual = {int: "a whole number", float: "a number"}.get(self.kind)
            wanted = self.option.metavar if "|" in self.option.metavar else usual
            raise InputError(f"{flag_of(self.name)} takes {wanted}, not {clip(text)}") from None

    def check(self, value: Any) -> None:
        option = self.option
        if option.choices and value is not None and value not in option.choices:
            choices = ", ".join(option.choices)
            raise InputError(f"{flag_of(self.name)} is {clip(value)}: give one of {choices}")
        if option.low is not None and isinstance(value, int | float):
            check_range(self.name, value, option.low, option.high, option.above)


@dataclass(frozen=True)
class Options:
    """A stage's options. A field may be another such class, whose flags it then has too."""

    def __post_init__(self) -> None:
        for name, member in members(type(self)).items():
            if isinstance(member, Flag):
                member.check(getattr(self, name))

    def given(self, names: str) -> dict[str, object]:
        """The options, of those listed between spaces, that are not at their defaults."""
        defaults = {flag.field: flag.default for flag in flags_of(type(self))}
        return {name: True for name in names.split() if getattr(self, name) != defaults[name]}


class Group(NamedTuple):
    """A class of options among a function's parameters or another class's fields."""

    kind: type[Options]
    marks: tuple[Any, ...]


class Given(NamedTuple):
    """Beside a dict: it gets the values of those of these flags that were given."""

    flags: tuple[Flag, ...]


Members = Mapping[str, Flag | Group | Given | None]


def _read_members(target: Callable[..., Any]) -> Members:
    """The parameters of a function, or the fields of a class. An undeclared one has None."""
    found: dict[str, Flag | Group | Given | None] = {}
    for name, parameter in inspect.signature(target).parameters.items():
        hint = parameter.annotation
        kind, *marks = get_args(hint) if get_origin(hint) is Annotated else (hint,)
        if inspect.isclass(kind) and issubclass(kind, Options):
            found[name] = Group(kind, tuple(marks))
        elif marks and isinstance(marks[0], Given):
            found[name] = marks[0]
        elif options := [each for each in marks if isinstance(each, Option)]:
            is_repeated = get_origin(kind) is tuple and not options[0].parse
            default, idle = parameter.default, _idle(marks)
            found[name] = Flag(name, _scalar(kind), is_repeated, default, options[0], idle)
        else:
            found[name] = None
    return found


# A loaded model asks several times for each answer.
members: Callable[[Callable[..., Any]], Members] = cache(_read_members)


def _idle(marks: Collection[Any]) -> tuple[Idle, ...]:
    return tuple(each for each in marks if isinstance(each, Idle))


def _scalar(kind: Any) -> type:
    """The first plain type in a union or a tuple."""
    while isinstance(kind, UnionType) or get_origin(kind) is tuple:
        kind = next(each for each in get_args(kind) if each is not NoneType)
    return kind


def flags_of(target: Callable[..., Any]) -> Iterator[Flag]:
    for member in members(target).values():
        if isinstance(member, Group):
            only = [each.names.split() for each in member.marks if isinstance(each, Only)]
            for flag in flags_of(member.kind):
                if all(flag.field in names for names in only):
                    yield replace(flag, idle=flag.idle + _idle(member.marks))
        elif member:
            yield from member.flags if isinstance(member, Given) else [member]


def bind(target: Callable[..., Any], values: Mapping[str, Any]) -> Any:
    """Call a function, or make a class, from values under their flags' names."""
    arguments = {}
    for name, member in members(target).items():
        if isinstance(member, Group):
            arguments[name] = bind(member.kind, values)
        elif isinstance(member, Given):
            arguments[name] = {f.name: values[f.name] for f in member.flags if f.name in values}
        elif (key := member.name if member else name) in values:
            arguments[name] = values[key]
    return target(**arguments)


def idle_warnings(flags: Collection[Flag], values: Mapping[str, Any]) -> Iterator[str]:
    """A warning for each flag that was given, and that the other flags leave without effect."""
    known = SimpleNamespace(**{flag.name: flag.default for flag in flags} | dict(values))
    for flag in flags:
        value = getattr(known, flag.name)
        idle = next((each for each in flag.idle if each.holds(known)), None)
        if idle and value != flag.default:
            name = f"no_{flag.name}" if value is False else flag.name
            yield f"{flag_of(name)} has no effect {idle.when}"


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def check_range(
    name: str, value: float, low: float, high: float = math.inf, above: bool = False
) -> None:
    """With `above`, `low` itself is out of range. NaN and infinity always are."""
    if not low <= value <= high or value == math.inf or (above and value == low):
        most = f" and at most {high}" if high < math.inf else ""
        raise InputError(
            f"{flag_of(name)} is {value}: give a finite number "
            f"{'above' if above else 'of at least'} {low}{most}"
        )


def refuse(purpose: str, **given: object) -> None:
    """Refuse the given flags, which would otherwise be ignored in silence."""
    for name, value in given.items():
        if value is not None and value is not False:
            raise InputError(f"{flag_of(name)} does not apply to {purpose}: drop it")


def number_or_auto(text: str) -> float | None:
    return None if text.lower() == "auto" else float(text)


Seed = Annotated[int, Option("The seed of every random draw.", "N", low=0, high=MAX_SEED)]
Device = Annotated[str, Option("Where to compute.", choices=("auto", "cpu", "cuda"))]
