"""How a graph's own files were read, so that later files are read alike."""

import re
from dataclasses import asdict, dataclass, field
from typing import Any

from stages.core.storage.fields import as_stored
from stages.core.tables.edges.roles import ENDS, Schema
from stages.core.tables.options import TextFormat
from stages.core.tables.words import thing_of


@dataclass(frozen=True)
class Reading:
    """`features` are the titles of the features' columns, for each table in turn."""

    text: TextFormat = field(default_factory=TextFormat)
    edges: list[Schema] = field(default_factory=list)
    feature_columns: tuple[str, ...] = ()
    label_columns: tuple[str, ...] = ()
    features: list[list[str]] = field(default_factory=list)
    event_weights: dict[str, float] = field(default_factory=dict)
    time_format: str | None = None
    # The order of day, month and year, if the times' shape left it open.
    date_order: str | None = None

    @classmethod
    def of(cls, meta: dict[str, Any]) -> "Reading":
        stored = dict(meta.get("reading", {}))
        edges = [Schema(**each) for each in stored.pop("edges", [])]
        return cls(TextFormat(**stored.pop("text", {})), edges, **stored)

    @property
    def stored(self) -> dict[str, Any]:
        return as_stored(asdict(self) | {"edges": [each._asdict() for each in self.edges]})

    def types_titled(self, title: str) -> set[str | None]:
        """The types of the ends that had this title. None stands for a graph's only one."""
        return {
            each.types[at] if each.types else None
            for each in self.edges
            for at, end in enumerate(ENDS)
            if title
            and each.title(end)
            and thing_of(each.title(end)) == thing_of(title)
            and re.findall(r"\d", title) == re.findall(r"\d", each.title(end))
        }
