"""A file of one relation, as a flag gives it: HEAD:RELATION:TAIL=FILE."""

import re
from pathlib import Path
from typing import NamedTuple

from stages.core.runtime.errors import InputError, clip
from stages.core.tables.paths import user_path

# Surrogates stand for bytes of the command line that are not UTF-8.
_NAME = r"[^:=\x00-\x1f\ud800-\udfff]+"


class EdgeType(NamedTuple):
    head: str
    relation: str
    tail: str

    def __str__(self) -> str:
        return ":".join(self)

    @property
    def ends(self) -> tuple[str, str]:
        return self.head, self.tail


def has_types(text: str) -> bool:
    """For a flag that also takes a plain path. One that exists is taken whole."""
    return (
        bool(re.match(r"[^=]*:(?!//)[^=]*=", text) and "://" not in text.partition("=")[0])
        and not Path(text).exists()
    )


def parse_typed_edges(flag: str, text: str) -> tuple[EdgeType, Path]:
    found = re.fullmatch(f"({_NAME}):({_NAME}):({_NAME})=(.+)", text)
    names = [name.strip() for name in found.groups()[:3]] if found else []
    if not found or not all(names) or ("=" in found[4] and not user_path(found[4]).exists()):
        raise InputError(
            f"{flag} {clip(text, 200)} is not HEAD:RELATION:TAIL=FILE with a file that exists: "
            "write it like user:rates:film=ratings.csv, with no : or = in a type or a relation"
        )
    return EdgeType(*names), user_path(found[4])
