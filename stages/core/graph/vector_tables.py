"""Features and outside vectors, from tables with a list column or numeric columns."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from stages.core.graph.node_tables import NodeTables
from stages.core.runtime.errors import InputError, clip, clip_all
from stages.core.tables.block import Block
from stages.core.tables.roles import Roles, Spec
from stages.core.tables.words import letters_of

# Blocks of (names, type, matrix). The type is `ANY_TYPE` where the names must tell it.
Vectors = Iterator[tuple[pa.Array, int, np.ndarray]]
# What `gemb export` writes beside the vectors.
BESIDE_VECTORS = ("trained", "side")


def feature_spec(text: str | None) -> Spec:
    return Spec("--feature-columns", ("node", "type", "feature"), "node=NAME,FEATURE,FEATURE", text)


def title_of(roles: Roles, index: int) -> str:
    return roles.table.titles[index] or f"column {index + 1}"


def value_roles(roles: Roles, columns: Sequence[int]) -> dict[str, int]:
    """A role for each column of numbers, by which a message can call it."""
    names = [f"value of {clip(title_of(roles, index))}" for index in columns]
    if len(set(names)) < len(names):
        names = [f"value of column {index + 1}" for index in columns]
    return dict(zip(names, columns, strict=True))


def stacked(block: Block, values: Collection[str], dtype: type | None, remedy: str) -> np.ndarray:
    """The numbers of several columns as a matrix. With no `dtype`, float32 alone stays so."""
    parts = []
    for role in values:
        is_single = getattr(block[role].type, "value_type", block[role].type) == pa.float32()
        parts.append(
            block.numbers(role, dtype or (np.float32 if is_single else np.float64), remedy)
        )
    return np.column_stack(parts) if len(parts) > 1 else parts[0].reshape(len(block), -1)


@dataclass
class FeatureColumns:
    """Which columns of a table are features. A label never is, or a model would only copy it.

    `labels` are the titles of labels, and `label_places` their columns in files with no header.
    `used` and `left_out` are titles that reading has found.
    """

    spec: str | None = None
    labels: Collection[str] = ()
    label_places: dict[str, int] = field(default_factory=dict)
    # The titles of other tables, whose order holds for one that has just the same.
    orders: list[list[str]] = field(default_factory=list)
    used: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    def choose(self, roles: Roles, columns: list[int], earlier: list[list[str]]) -> list[int]:
        """A table that has the titles of `earlier` ones gives those, in their order."""
        barred = set(map(letters_of, ["label", "split", *self.labels]))
        places = [
            index
            for index in columns
            if letters_of(title_of(roles, index)) not in barred
            and index != self.label_places.get(roles.table.source)
        ]
        self.left_out = [title_of(roles, index) for index in columns if index not in places]
        by_title = {roles.table.titles[index]: index for index in places}
        alike = [titles for titles in self.orders if set(titles) == by_title.keys()]
        for titles in (self.used, *alike, [title for each in earlier for title in each], *earlier):
            if titles and len(set(titles)) == len(titles) and by_title.keys() >= set(titles):
                places = [by_title[title] for title in titles]
                break
        self.used = [title_of(roles, index) for index in places]
        return places


def read_vectors(path: Path, tables: NodeTables, chosen: FeatureColumns | None = None) -> Vectors:
    width, reading = None, tables.reading
    spec = feature_spec(chosen.spec if chosen else None)
    remedy = ", or choose the features with --feature-columns" if chosen else ""
    for roles in tables.open([path], spec, reading.feature_columns if chosen else ()):
        tables.take_keys(roles)
        others = {*tables.details(roles), *roles.table.keys}
        others.update(roles.having(lambda title: title.lower() in BESIDE_VECTORS))
        columns = roles.features or [index for index in roles.free if index not in others]
        columns = chosen.choose(roles, columns, reading.features) if chosen else columns
        if not columns:
            besides = f" besides {clip_all(chosen.left_out)}" if chosen and chosen.left_out else ""
            raise InputError(
                f"{roles.table.source} has names but no numbers{besides}: add a list or numeric "
                "columns"
            )
        rows = tables.rows(roles, values := value_roles(roles, columns))
        for block in rows.blocks():
            matrix = stacked(block, values, np.float32, remedy)
            if matrix.shape[1] != (width := width or matrix.shape[1]):
                raise block.error(0, f"{matrix.shape[1]} values, not {width}: give each as many")
            for names, node_type, (own,) in rows.by_type(block, [matrix]):
                yield names, node_type, own
        tables.incomplete[roles.table.source] += roles.table.counts["incomplete_rows"]
    if width is None:
        raise InputError(f"{path} has no whole row: it needs at least one")
