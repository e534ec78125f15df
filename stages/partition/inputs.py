"""The edge files of a run, opened in turn, and what the first of them says of the graph."""

import re
from collections.abc import Iterator
from dataclasses import replace

from stages.core.graph.node_types import PLAIN, SIDES, NodeTypes
from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.job import Progress
from stages.core.tables.edges.mtx import MatrixReader
from stages.core.tables.edges.roles import ENDS, TYPES, Expected, Schema, edge_roles, edge_spec
from stages.core.tables.faults import LayoutError
from stages.core.tables.files import EDGE_FORMATS, Opener
from stages.core.tables.options import TextFormat, parse_event_weights
from stages.core.tables.rows import Rows
from stages.core.tables.words import are_two_kinds, is_number
from stages.partition.options import PartitionOptions
from stages.partition.sources import EdgeSource, Sources

# How a comment begins that tells the kind of graph. The short words are KONECT's.
_SAYS = {"bipartite": "bip(?:artite)?|two-mode", "undirected": "sym|undirected"}
_MOST_SCHEMAS = 1000


class EdgeInputs:
    """`options` gains what the first file says: that it has two sides, or no direction.

    `schemas` tell how the files so far were read.
    """

    def __init__(
        self, sources: Sources, options: PartitionOptions, block_bytes: int, progress: Progress
    ) -> None:
        self.sources, self.options = sources, options
        self.asked, self.block_bytes, self._progress = options, block_bytes, progress
        self.schemas: list[Schema] = []
        self.events = parse_event_weights(options.event_weights)
        self._opened = ((each, rows) for each in sources.edges for rows in self.open(each))
        self._next: tuple[EdgeSource, Rows] | None = next(self._opened)
        self.first = first = self._next[1]
        self.has_type_columns = TYPES[0] in first.roles
        # Of several relations, the first cannot speak for the others.
        if len(sources.edge_types) < 2:
            bipartite = not self.is_typed and self._settle("bipartite", bool(_has_two_kinds(first)))
            undirected = self._settle("undirected", _lacks_direction(first) and not bipartite)
            self.options = replace(options, bipartite=bipartite, undirected=undirected)
        self._remember(*self._next)

    @property
    def is_typed(self) -> bool:
        return self.sources.is_typed or self.has_type_columns

    @property
    def may_have_sides(self) -> bool:
        return self.asked.bipartite is None and _has_two_kinds(self.first) is None

    @property
    def name_spaces(self) -> NodeTypes:
        """The types that are known before the edges. Those of `--nodes` share a name space."""
        if self.has_type_columns:
            return NodeTypes(())
        return self.sources.node_types or (SIDES if self.options.bipartite else PLAIN)

    def __iter__(self) -> Iterator[tuple[EdgeSource, Rows]]:
        """Each file that has rows. For one call."""
        opened, self._next = self._next, None
        while opened:
            source, rows = opened
            if isinstance(rows.table, MatrixReader):
                self._check_matrix(source, rows.table)
            self._remember(source, rows)
            yield opened
            opened = next(self._opened, None)

    def open(self, source: EdgeSource) -> Iterator[Rows]:
        options, spec = self.asked, edge_spec(source.columns)
        types = source.edge_type.ends if source.edge_type else None
        relation = source.edge_type and source.edge_type.relation
        with source.advising():
            expected = Expected(
                types,
                self.schemas,
                options.min_weight is not None,
                is_held_out=source.split != "train",
                events=self.events,
            )
            text, fallback = options.text, TextFormat()
            # With other files about, these two flags may be meant for those.
            if len(self.sources.edge_types) > 1 or self.sources.has_node_tables:
                text, fallback = replace(text, delimiter=None), TextFormat(text.delimiter)
            if len(self.sources.edge_types) > 1 and text.header is False:
                text, fallback = replace(text, header=None), replace(fallback, header=False)
            hints = expected.hints(spec)
            opener = Opener(
                text, fallback, hints, EDGE_FORMATS, self.block_bytes, bool(spec.places)
            )
            is_split = options.splitting_flag or any(
                each.split != "train" for each in self.sources.edges
            )
            for table in replace(opener, has_own_splits=bool(is_split)).tables(source.given):
                earlier = [each for each in self.schemas if each.relation == relation]
                found = edge_roles(table, spec, replace(expected, earlier=earlier)).found
                if types or options.bipartite:
                    found = {role: index for role, index in found.items() if role not in TYPES}
                yield Rows(table, found, options.text, events=self.events)

    def _remember(self, source: EdgeSource, rows: Rows) -> None:
        schema = Schema.of(rows.table, rows.roles)
        if edge_type := source.edge_type:
            schema = schema._replace(types=list(edge_type.ends), relation=edge_type.relation)
        elif self.options.bipartite:
            schema = schema._replace(types=list(SIDES.names))
        # A named format has its roles whatever other files had.
        is_new = schema not in self.schemas and len(self.schemas) < _MOST_SCHEMAS
        if is_new and not rows.table.roles and schema.roles.keys() >= set(ENDS):
            self.schemas.append(schema)

    def _settle(self, flag: str, is_shown: bool) -> bool:
        """The user's word goes first, and then that of the file's columns or comments."""
        if (given := getattr(self.asked, flag)) is not None:
            return given
        table = self.first.table
        comments = re.findall(r"(?m)^ *[#%]+(?: |[A-Za-z]+ ).*", table.preface)
        if is_shown or any(
            re.match(rf"(?i)[#% ]+(?:an? )?(?:{_SAYS[flag]})\b", c) for c in comments
        ):
            self._progress.note(f"{table.source} shows that the graph is {flag}")
            return True
        mention = re.compile(rf"(?i)(?<!not )(?<!non-)(?<!not a )(?<!not an )\b{flag}\b")
        if (comment := next(filter(mention.search, comments), None)) and not self.asked.bipartite:
            raise LayoutError(
                f"{table.source} has the comment {clip(comment)}",
                f"give --{flag} if the graph is so, or else --no-{flag}",
            )
        return False

    def _check_matrix(self, source: EdgeSource, matrix: MatrixReader) -> None:
        options, edge_type = self.options, source.edge_type
        two_types = len(set(self.name_spaces.of_ends(edge_type))) == 2
        if matrix.is_rectangular and not two_types:
            flag = "two types with --edges" if self.sources.is_typed else "--bipartite"
            raise InputError(
                f"{matrix.source} is not square, so its rows and columns are different nodes: "
                f"give {flag}"
            )
        matrix.mirrors = matrix.is_symmetric and (two_types or not options.undirected)
        is_implied = options.undirected and not self.asked.undirected
        if is_implied and source.split == "train" and not matrix.is_symmetric:
            raise InputError(
                f"{matrix.source} is not symmetric, and the first matrix is: give --undirected, or "
                "--no-undirected"
            )


def _has_two_kinds(rows: Rows) -> bool | None:
    """Whether the file tells of two kinds of node. None if it may, and their ids could collide."""
    if isinstance(rows.table, MatrixReader):
        return rows.table.is_rectangular
    verdict = are_two_kinds(*map(rows.title, ENDS))
    tops = (rows.sample(end)[:20] for end in ENDS)
    are_numbered = all(any(map(is_number, names)) for names in tops)
    # Beside relations, one name may well be at both ends. Numbers count each kind apart.
    return verdict if are_numbered or (verdict and "relation" not in rows.roles) else False


def _lacks_direction(rows: Rows) -> bool:
    """Gephi has a column that says `Undirected`, and Cytoscape a `directed` that is false."""
    table = rows.table
    for title, column in zip(table.titles, table.sample, strict=True):
        values = {value.lower() for value in column}
        if values == {"undirected"} or (title.lower(), values) == ("directed", {"false"}):
            return True
    return isinstance(table, MatrixReader) and table.is_symmetric
