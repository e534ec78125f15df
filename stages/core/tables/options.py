"""The options that say how a user's tables are read."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Any

from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.options import Only, Option, Options

FORMATS = ("table", "jsonl", "networkx", "adjlist", "mtx", "ntriples")
_MOST_EVENT_WEIGHT = 1_000_000
_SEPARATORS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}


def _spec(whose: str, by_position: str, by_name: str) -> Option:
    return Option(f"The roles of {whose}, by position ({by_position}) or name ({by_name}).", "SPEC")


Columns = Annotated[
    str | None, _spec("the edges' columns", "head,tail,weight,_", "head=user,tail=item")
]
NODE_COLUMNS = _spec("the columns of --nodes", "node,name,_", "node=id,type=kind,name=title")
FEATURE_COLUMNS = _spec("the features' columns", "node,_,feature", "node=id,age,height")
LABEL_COLUMNS = _spec("the labels' columns", "node,label,_", "node=id,label=topic,split=fold")


@dataclass(frozen=True)
class TextFormat(Options):
    """What the user said about the files. None leaves it to each file's first lines."""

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
    encoding: Annotated[
        str | None,
        Option("The encoding of all text files, like cp1252 or utf-16. Default: utf-8.", "NAME"),
    ] = None
    drop_incomplete: Annotated[
        bool, Option("Leave out and count the rows that lack a value which is needed.")
    ] = False
    exact_names: Annotated[
        bool, Option("Take each name as it is spelt, even NULL among numbers, 17.0 or a|b.")
    ] = False
    list_separator: Annotated[
        str | None, Option("What separates several tails, or labels, in one field.", "C")
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise InputError(
                f"--encoding {clip(self.encoding)} is not an encoding of text: give one like "
                "utf-8, cp1252 or utf-16"
            ) from None

    @property
    def separator(self) -> str | None:
        return _separator("--delimiter", self.delimiter)

    @property
    def list_mark(self) -> str | None:
        return _separator("--list-separator", self.list_separator)

    @property
    def flags(self) -> dict[str, bool]:
        """The flags of text files alone that were given, for `Progress.no_effect`."""
        given = self.given("delimiter header comments quotes skip_lines format encoding")
        if self.format == "table":
            del given["format"]
        return {name if getattr(self, name) else f"no_{name}": True for name in given}

    def over(self, earlier: "TextFormat") -> "TextFormat":
        """These flags, with those of `earlier` for any that were not given."""
        given = self.given(" ".join(vars(self)))
        return TextFormat(**vars(earlier) | {name: getattr(self, name) for name in given})


def parse_event_weights(text: str | None) -> dict[str, float]:
    """The weight of each event of `--event-weights`, by its name in small letters."""
    weights: dict[str, float] = {}
    for item in text.split(",") if text is not None else ():
        name, _, number = (part.strip() for part in item.lower().rpartition("="))
        is_weight = re.fullmatch(r"(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?", number)
        if not (name and is_weight and float(number) <= _MOST_EVENT_WEIGHT) or name in weights:
            raise InputError(
                f"--event-weights has {clip(item)}: list each event once, with a weight from 0 to "
                f"{_MOST_EVENT_WEIGHT}, like view=1,buy=5"
            )
        weights[name] = float(number)
    if weights and not any(weights.values()):
        raise InputError("--event-weights would leave out every event: give one a weight above 0")
    return weights


def _separator(flag: str, text: str | None) -> str | None:
    if text is None:
        return None
    separator = _SEPARATORS.get(text.lower(), text)
    if not re.fullmatch(r'[^"\r\n]|[^\w"\r\n]{2,8}', separator):
        raise InputError(
            f"{flag} takes one character, a few marks like ::, tab or space, not {clip(text)}"
        )
    return separator


@dataclass(frozen=True)
class DataFormat(Options):
    """What the user said about DATA and its `--labels`."""

    text: Annotated[
        TextFormat,
        Only(" ".join(name for name in TextFormat.__annotations__ if name != "format")),
    ] = field(default_factory=TextFormat)
    feature_columns: Annotated[str | None, FEATURE_COLUMNS] = None
    label_columns: Annotated[str | None, LABEL_COLUMNS] = None

    @classmethod
    def of(cls, stored: dict[str, Any] | None) -> "DataFormat":
        if not stored:
            return cls()
        return cls(TextFormat(**stored["text"]), stored["feature_columns"], stored["label_columns"])
