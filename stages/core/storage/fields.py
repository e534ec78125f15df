"""Values become manifest fields only by a list of names, which the artifact's writer spells out.

So a renamed or added attribute fails here, and cannot change the stored format unseen.
"""

import json
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any

from stages.core.runtime.options import REQUIRED, Flag, Group, Options, members


def spell_out(value: Any, names: str) -> dict[str, Any]:
    """`names` lists every field of a dataclass, between spaces; `a.b` is one inside another."""
    listed = {name.partition(".")[0] for name in names.split()}
    declared = {each.name for each in fields(value)}
    assert listed == declared, f"the stored fields of {type(value)}"
    stored: dict[str, Any] = {}
    for name in names.split():
        outer, _, inner = name.rpartition(".")
        (stored.setdefault(outer, {}) if outer else stored)[inner] = attrgetter(name)(value)
    return stored


def stored_options(options: Options, defaults: bool = False) -> dict[str, Any]:
    """The options that are declared as stored, or their `defaults`, as a manifest has them."""
    stored: dict[str, Any] = {}
    for name, member in members(type(options)).items():
        if isinstance(member, Group):
            stored[name] = stored_options(getattr(options, name), defaults)
        elif isinstance(member, Flag) and member.option.stored:
            default = None if member.default is REQUIRED else member.default
            stored[name] = default if defaults else getattr(options, name)
    return as_stored(stored)


def as_stored(value: Any) -> Any:
    """Tuples and paths as they come back from a manifest."""
    return json.loads(json.dumps(value, default=str))


@dataclass(frozen=True)
class Identity:
    """The options that decide an artifact. One at its default is no part of that.

    So an artifact from before an option existed is still the same command's. Those in `idle` are
    stored for readers, but tell only how the work is done, and so are never compared.
    """

    values: dict[str, Any]
    defaults: dict[str, Any] = field(default_factory=dict)
    idle: tuple[str, ...] = ()

    @classmethod
    def of(cls, options: Options, idle: tuple[str, ...] = (), **more: Any) -> "Identity":
        """`more` are further values that count, each with the default None."""
        values = stored_options(options) | as_stored(more)
        return cls(values, stored_options(options, defaults=True), idle)

    def matches(self, stored: dict[str, Any], ignoring: tuple[str, ...] = ()) -> bool:
        def same(name: str, value: Any) -> bool:
            default = self.defaults.get(name)
            if isinstance(default, dict):
                return value == default | stored.get(name, {})
            return value == stored.get(name, default)

        compared = self.values.keys() - {*ignoring, *self.idle}
        return all(same(name, self.values[name]) for name in compared)
