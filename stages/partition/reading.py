"""The one pass over the edge files: parse them, and hand their blocks on to be spilled."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.graph.layout import MAX_TYPES
from stages.core.graph.options import SPLITS
from stages.core.runtime.errors import InputError, clip, clip_all
from stages.core.runtime.job import Progress
from stages.core.runtime.threads import Team
from stages.core.storage.spill import Scratch
from stages.core.tables.block import Block
from stages.core.tables.edges.adjlist import AdjacencyReader
from stages.core.tables.edges.networkx import NetworkxReader
from stages.core.tables.edges.roles import ENDS, TYPES, edge_spec
from stages.core.tables.edges.typed import EdgeType
from stages.core.tables.faults import LayoutError
from stages.core.tables.roles import Roles
from stages.core.tables.rows import Rows
from stages.core.tables.splits import split_numbers
from stages.core.tables.words import is_thing, is_title, role_of
from stages.partition.dating import Dating
from stages.partition.holdout import HashSplit, TimeSplit
from stages.partition.inputs import EdgeInputs
from stages.partition.numbering import Numbering
from stages.partition.sources import EdgeSource
from stages.partition.spilling import ROW, FirstRow, Parsed, SpilledEdges, Spiller

MAX_RELATIONS = 100_000
_SAMPLED_FILES, _SAMPLED_SOURCES = 10, 50


class FileSample(NamedTuple):
    """A file whose top is kept, for the checks of the graph's structure."""

    origin: EdgeSource
    rows: Rows

    @property
    def is_triple_by_position(self) -> bool:
        rows = self.rows
        is_named = rows.table.roles or rows.roles.get("relation") in rows.table.keys
        is_chosen = self.origin.columns or is_named or role_of(rows.title("relation"))
        are_titled = all(is_title(rows.title(end)) or is_thing(rows.title(end)) for end in ENDS)
        return "relation" in rows.roles and not (is_chosen or are_titled)


@dataclass
class EdgeReader:
    inputs: EdgeInputs
    numbering: Numbering
    scratch: Scratch
    progress: Progress
    blocks: list[SpilledEdges] = field(default_factory=list)
    # The blocks of the rows below `--min-weight`.
    low_blocks: list[SpilledEdges] = field(default_factory=list)
    relations: set[str] = field(default_factory=set)
    samples: list[FileSample] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    edges: int = 0
    # The rows and lines that were passed over, under the keys of the summary.
    counts: Counter[str] = field(default_factory=Counter)
    below_min_weight: Counter[EdgeSource] = field(default_factory=Counter)
    # For each role of a column, the first training file that has it.
    first_with: dict[str, str] = field(default_factory=dict)
    _rows_read: int = 0

    def __post_init__(self) -> None:
        self.dating = Dating(self.inputs, self.progress)

    def read(self, team: Team) -> None:
        inputs, dating, kept = self.inputs, self.dating, Counter[EdgeSource]()
        spiller = Spiller(
            inputs.options, self.numbering, self.scratch, dating, bool(inputs.sources.nodes)
        )
        for outcome in team.map(spiller.spill, self._parse()):
            self.below_min_weight[outcome.source] += outcome.below_min_weight
            self.counts["held_out_zero_weights"] += outcome.false_edges
            if outcome.time_fault:
                dating.give_up(outcome.source, outcome.time_fault)
            if outcome.times is not None:
                dating.add(outcome.source, outcome.times)
            if outcome.spilled:
                self._keep(outcome.spilled)
                kept[outcome.source] += outcome.spilled.relations.rows
            if outcome.low:
                self.low_blocks.append(outcome.low)
                for mentions in outcome.low.mentions:
                    self.numbering.add(mentions)
        if inputs.has_type_columns:
            self.numbering.sort_types()
        self._check_needed_roles()
        self._check_what_is_left()
        dating.finish(kept)
        if inputs.options.time_format and "time" not in self.first_with:
            self.progress.no_effect("without a column of times", time_format=True)

    def split(self) -> HashSplit | TimeSplit | None:
        """The split of `--holdout` or `--test-from`."""
        options, dating = self.inputs.options, self.dating
        if options.train_all or options.by_last:
            return None
        if dating.latest:
            others = options.holdout, self.first_with["time"], self.progress
            if dating.test_from is None:
                return dating.latest.split(*others)
            return dating.latest.split_at(dating.test_from, *others)
        return HashSplit.of(options.holdout, self.edges) if options.holdout else None

    def known_names(self) -> pa.Array | None:
        """The names at the edges' ends, if the files' samples hold all of them."""
        names = [name for each in self.samples for end in ENDS for name in each.rows.sample(end)]
        return pa.array(names) if self.edges and len(names) >= 2 * self.edges else None

    def _keep(self, spilled: SpilledEdges) -> None:
        self.blocks.append(spilled)
        for mentions in spilled.mentions:
            self.numbering.add(mentions)
            self.numbering.integers[mentions.type] &= mentions.type not in spilled.text_types
        self.relations.update(spilled.relation_names.get(self.scratch).to_pylist())
        if len(self.relations) > MAX_RELATIONS:
            raise InputError(
                f"the edges have more than {MAX_RELATIONS} relations, the limit: choose the right "
                "column for the relation with --columns, like head,tail,relation"
            )
        self.edges += spilled.relations.rows
        self.progress.advance("reading edges", self.edges, None, "edges")

    def _parse(self) -> Iterator[Parsed]:
        # The first file of each relation, and for each source that has no edge yet its first file.
        firsts: dict[EdgeType | None, Rows] = {}
        waiting: dict[EdgeSource, str | None] = {}
        for source, rows in self.inputs:
            self._record_columns(source, rows)
            waiting.setdefault(source, rows.table.source)
            with source.advising():
                for parsed in self._parse_file(source, rows):
                    _check_same_roles(firsts.setdefault(source.edge_type, rows), rows, source.split)
                    yield parsed
                    waiting[source] = None
            self.counts.update(rows.table.counts)
        for name in filter(None, waiting.values()):
            raise InputError(f"{name} has no edge between two nodes: it needs at least one")

    def _parse_file(self, source: EdgeSource, file: Rows) -> Iterator[Parsed]:
        rows, first_row = self.dating.to_read(file), self._sample(source, file)
        for block in rows.blocks():
            self._include_lone_nodes(rows)
            clock = self.dating.clock(source, block)
            if self.inputs.options.by_last:
                block = block.with_columns({ROW: pa.array(np.arange(len(block)) + self._rows_read)})
            self._rows_read += len(block)
            first_number = block.numbers_in_file[0]
            for split, part in self._by_split(source, block):
                for types, relation, own in self._by_types(source, part, file):
                    is_first = first_row and own.numbers_in_file[0] == first_number
                    first = (
                        first_row._replace(where=own.where(0)) if first_row and is_first else None
                    )
                    yield Parsed(own, source, split, types, relation, clock, first)
            first_row = None
        self._include_lone_nodes(rows)

    def _include_lone_nodes(self, rows: Rows) -> None:
        """A line with no neighbour makes a node, unless it could be of either of two types."""
        while isinstance(rows.table, AdjacencyReader) and rows.table.lone_nodes:
            if len(names := rows.table.lone_nodes.pop()) and len(self.numbering.types.names) == 1:
                self.numbering.include(names, 0)

    def _by_split(self, source: EdgeSource, block: Block) -> Iterator[tuple[str, Block]]:
        if "split" not in block:
            yield source.split, block
            return
        if flag := self.inputs.options.splitting_flag:
            raise LayoutError(
                f"{block.source} has its own splits, and {flag} would make others",
                f"drop {flag}, or give --columns split=_ to pool all rows",
            )
        numbers, is_given = split_numbers(block), source.split != "train"
        if (wrong := numbers < is_given).any():
            row = int(wrong.argmax())
            raise LayoutError(
                f"{block.where(row)}: the split is {clip(block['split'][row])}",
                f"write {'train, ' * (not is_given)}valid or test, or give --columns split=_",
            )
        for number in [SPLITS.index(source.split)] if is_given else np.unique(numbers):
            yield SPLITS[number], block if is_given else block.filter(numbers == number)

    def _by_types(
        self, source: EdgeSource, block: Block, file: Rows
    ) -> Iterator[tuple[tuple[int, int], str | None, Block]]:
        """The types of the two ends, any relation that a flag gives, and the rows."""
        types = self.numbering.types
        if self.inputs.has_type_columns and TYPES[0] in block:
            for (head, tail), own in block.groups(TYPES):
                yield (self._type_number(head, own), self._type_number(tail, own)), None, own
        elif source.edge_type:
            if "relation" in block:
                _check_one_relation(block, file.sample("relation")[:1] or None)
            yield types.of_ends(source.edge_type), source.edge_type.relation, block
        elif self.inputs.sources.edge_types:
            for edge_type, own in self._by_relation(source, block):
                yield types.of_ends(edge_type), edge_type.relation, own
        else:
            yield types.of_ends(None), None, block

    def _type_number(self, name: str, block: Block) -> int:
        if (number := self.numbering.type_number(name)) >= MAX_TYPES:
            raise block.error(
                0,
                f"there are more than {MAX_TYPES} types, the limit: merge some, or give --columns "
                "head_type=_,tail_type=_",
            )
        return number

    def _by_relation(self, source: EdgeSource, block: Block) -> Iterator[tuple[EdgeType, Block]]:
        """A held-out file may hold several relations, whose types `--edges` has given."""
        known, flag = self.inputs.sources.edge_types, f"--{source.split}"
        if "relation" not in block:
            raise InputError(
                f"{block.source} has no column of relations, and --edges gives several: say which "
                f"it holds, like {flag} {known[0]}={source.given[0]}"
            )
        for (relation,), own in block.groups(["relation"]):
            matches = [each for each in known if each.relation == relation]
            if not matches:
                names = clip_all(sorted({each.relation for each in known}))
                raise own.error(0, f"no --edges has the relation {clip(relation)}: write {names}")
            if len(matches) > 1:
                raise own.error(
                    0,
                    f"{clip(relation)} has several pairs of types: put each pair's edges in a file "
                    f"of their own, and give it like {flag} {matches[0]}=FILE",
                )
            yield matches[0], own

    def _record_columns(self, source: EdgeSource, rows: Rows) -> None:
        """The first file's, and under its name any of another file that differ."""
        table, is_first = rows.table, not self.columns
        known = {(name.rpartition(": ")[2], role) for name, role in self.columns.items()}
        for role, index in sorted(rows.roles.items(), key=lambda pair: pair[1]):
            title = table.titles[index]
            name = title if title and table.titles.count(title) == 1 else f"column {index + 1}"
            if (name, role) not in known:
                self.columns[name if is_first else f"{table.source}: {name}"] = role
            if source.split == "train":
                self.first_with.setdefault(role, table.source)
        unused = [t for at, t in enumerate(table.titles) if t and at not in rows.roles.values()]
        if unused and is_first and not source.columns:
            self.progress.note(f"{table.source}: not using {clip_all(unused)}")
        if not source.edge_type:
            self._check_needed_roles()

    def _sample(self, source: EdgeSource, rows: Rows) -> FirstRow | None:
        """Keep the file's top. Returns its first row, if a header could stand there."""
        table, samples = rows.table, self.samples
        is_new = not samples or samples[-1].origin is not source
        if len(samples) < (_SAMPLED_SOURCES if is_new else _SAMPLED_FILES):
            samples.append(FileSample(source, rows))
        if table.has_header or self.inputs.options.text.header is not None:
            return None
        fields = [column[0] for column in table.sample[: table.width - len(table.keys)]]
        return FirstRow("", rows.sample("head")[0], rows.sample("tail")[0], fields, source)

    def _check_needed_roles(self) -> None:
        options, first = self.inputs.options, self.samples[0] if self.samples else None
        known = set(self.first_with) - {"relation"}
        # Events are read from the column of relations, and give the weights.
        known |= {"relation", "weight"} if "event" in known else set()
        time_flag = "--test-from" if options.test_from else "--split-by time"
        needs = (
            ("relation", "--event-weights", options.event_weights),
            ("weight", "--min-weight", options.min_weight is not None),
            ("time", time_flag, options.by_time),
        )
        for role, flag, needed in needs:
            if needed and role not in known:
                source = first.origin if first else self.inputs.sources.edges[0]
                roles = Roles(self.inputs.first.table, edge_spec(None))
                example = (
                    f"{role}=NAME" if roles.table.has_header else f"head,tail,{role} or the like"
                )
                doubt = roles.doubt(f"no {role} column is known for {flag}", example)
                raise InputError(source.advice(str(doubt)))

    def _check_what_is_left(self) -> None:
        kept = {block.source for block in self.blocks}
        for source, dropped in self.below_min_weight.items():
            if dropped and source not in kept:
                raise InputError(
                    f"{source.given[0]}: all {dropped} edges are below --min-weight: lower it, or "
                    "check which column is the weight"
                )
            if dropped:
                self.progress.note(f"{source.given[0]}: {dropped} edge(s) are below --min-weight")
        if not self.inputs.options.train_all and all(each.split != "train" for each in self.blocks):
            raise InputError(
                f"no row of {self.inputs.first.table.source} has the split `train`: give some that "
                "one, or give --columns split=_"
            )


def _check_same_roles(first: Rows, file: Rows, split: str) -> None:
    differing = (first.roles.keys() ^ file.roles.keys()) - {"split", "time"}
    if split != "train" or any(isinstance(each.table, NetworkxReader) for each in (first, file)):
        differing -= {"weight", "event"}
    if differing:
        role = "an event" if "event" in differing else f"a {min(differing)}"
        raise InputError(
            f"only one of {first.table.source} and {file.table.source} has {role} "
            "column: give all edge files the same columns"
        )


def _check_one_relation(block: Block, first: list[str] | None) -> None:
    """The flag names the relation, so a column that tells several apart would be lost."""
    (expected,) = first or block.text("relation")[:1].to_pylist()
    if (row := pc.index(pc.not_equal(block.text("relation"), expected), True).as_py()) >= 0:
        raise block.error(
            row,
            f"the relation is {clip(block['relation'][row])} and was {clip(expected)}, where the "
            "flag gives the file one: put each relation in a file of its own, or skip that column "
            "with --columns relation=_",
        )
