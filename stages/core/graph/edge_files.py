"""A file of edges for a finished graph or model: read as its own files were."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from stages.core.graph.graph import Vocabulary
from stages.core.graph.model import Model
from stages.core.graph.names import rows_in
from stages.core.graph.origin import find_graph
from stages.core.graph.reading import Reading
from stages.core.runtime.job import Progress
from stages.core.tables.edges.mtx import MatrixReader
from stages.core.tables.edges.roles import TYPES, Expected, edge_roles, edge_spec
from stages.core.tables.edges.typed import EdgeType
from stages.core.tables.files import EDGE_FORMATS, Opener
from stages.core.tables.options import TextFormat
from stages.core.tables.roles import Roles
from stages.core.tables.rows import Rows
from stages.core.tables.table import Table
from stages.core.tables.words import letters_of, names_type


def reading_of(vocabulary: Vocabulary) -> Reading:
    """A model of an earlier release has no record of its own, and its GRAPH may."""
    if "reading" not in vocabulary.artifact.meta and isinstance(vocabulary, Model):
        return (find_graph(vocabulary) or vocabulary).reading
    return vocabulary.reading


@dataclass(frozen=True)
class EdgeFlags:
    """`columns` and `text` are meant for the file. `shared` flags are meant for another too."""

    columns: str | None = None
    text: TextFormat = field(default_factory=TextFormat)
    shared: TextFormat = field(default_factory=TextFormat)
    relation: str | None = None


def open_edges(
    vocabulary: Vocabulary,
    path: Path,
    flags: EdgeFlags,
    expected: Expected,
    progress: Progress,
    edge_type: EdgeType | None = None,
    may_be_empty: bool = False,
) -> Iterator[tuple[Rows, str | None]]:
    """Each file that has rows, and the relation that its flag or its header tells, if any."""
    reading, spec, types = reading_of(vocabulary), edge_spec(flags.columns), vocabulary.types
    expected = replace(expected, earlier=reading.edges, events=reading.event_weights)
    hints = expected.hints(spec, types.names if types.named else ())
    opener = Opener(flags.text, flags.shared.over(reading.text), hints, EDGE_FORMATS)
    opener.warn_of_idle_flags([path], progress)
    for table in replace(opener, by_position=bool(spec.places)).tables([path], may_be_empty):
        told = edge_type.relation if edge_type else _relation_by_header(vocabulary, reading, table)
        ends = edge_type.ends if edge_type else _end_types(vocabulary, told or flags.relation)
        roles = edge_roles(table, spec, replace(expected, types=ends))
        drop_own_type(roles, vocabulary)
        for role in TYPES:
            roles.take(role, role.__eq__)
        if isinstance(table, MatrixReader):
            both_ways = vocabulary.undirected and vocabulary.signatures.within_types
            table.mirrors = table.is_symmetric and not both_ways
        found = {role: at for role, at in roles.found.items() if types.named or role not in TYPES}
        yield Rows(table, found, opener.all_flags, events=reading.event_weights), told


def drop_own_type(roles: Roles, vocabulary: Vocabulary) -> None:
    """Where the graph has one relation, a column `type` that never names it is the user's own."""
    is_type = vocabulary.relation_count == 1 and letters_of(roles.title("relation")) == "type"
    values = roles.table.sample[roles.found["relation"]] if is_type else []
    if values and vocabulary.relation_names[0].as_py() not in values:
        del roles.found["relation"]


def _relation_by_header(vocabulary: Vocabulary, reading: Reading, table: Table) -> str | None:
    """A header like `user,film` tells the relation, if only one joins those two types."""
    types = vocabulary.types
    if not types.named or types.shared_names:
        return None
    named = [
        any(
            names_type(title, name) or {name} == reading.types_titled(title)
            for title in table.titles
        )
        for name in types.names
    ]
    relations, heads, tails = vocabulary.signatures.rows.T
    fitting = relations[np.take(named, heads) & np.take(named, tails) & (heads != tails)]
    return vocabulary.relation_names[fitting[0]].as_py() if len(fitting) == 1 else None


def _end_types(vocabulary: Vocabulary, relation: str | None) -> tuple[str, str] | None:
    """The names by which a header like `film,user` tells the head from the tail."""
    types = vocabulary.types
    if not types.named or types.shared_names:
        return None
    rows = vocabulary.signatures.rows
    if relation is not None:
        rows = rows[rows[:, 0] == rows_in(pa.array([relation]), vocabulary.relation_names)]
    return (types.names[rows[0, 1]], types.names[rows[0, 2]]) if len(rows) == 1 else None
