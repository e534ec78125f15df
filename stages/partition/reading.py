"""The one pass over the edge files: parse them, and hand their blocks on to be spilled."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from stages.core.runtime.errors import InputError, clip, clip_all
from stages.core.runtime.job import Progress
from stages.core.runtime.threads import Team
from stages.core.storage.spill import Scratch
from stages.core.tables.block import Block
from stages.core.tables.edges.file import EdgeFile
from stages.core.tables.edges.networkx import NetworkxReader
from stages.core.tables.edges.ntriples import TripleReader
from stages.core.tables.edges.typed import EdgeType
from stages.partition.holdout import HashSplit, Times, TimeSplit
from stages.partition.inputs import EdgeInputs
from stages.partition.numbering import Numbering
from stages.partition.samples import FileSample
from stages.partition.sources import EdgeSource
from stages.partition.spilling import Parsed, SpilledEdges, Spiller

MAX_RELATIONS = 100_000
_SAMPLED_FILES, _SAMPLED_SOURCES = 10, 50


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
    skipped_lines: int = 0
    literals: int | None = None
    below_min_weight: Counter[EdgeSource] = field(default_factory=Counter)
    _times: Times | None = None
    # For each role of a column, the first training file that has it.
    _first_with: dict[str, str] = field(default_factory=dict)

    def read(self, team: Team) -> None:
        inputs = self.inputs
        spiller = Spiller(inputs.options, self.numbering, self.scratch, bool(inputs.sources.nodes))
        for source, spilled, dropped, times, low in team.map(spiller.spill, self._parse()):
            self.below_min_weight[source] += dropped
            if times:
                self._times = self._times.merged(times) if self._times else times
            if spilled:
                self._keep(spilled)
            if low:
                self.low_blocks.append(low)
                for mentions in low.mentions:
                    self.numbering.add(mentions)
        self._check_needed_roles()
        self._check_what_is_left()

    def split(self) -> HashSplit | TimeSplit | None:
        fraction = self.inputs.options.holdout
        if not fraction or self.inputs.options.train_all:
            return None
        if self._times:
            return self._times.split(fraction, self._first_with["time"], self.progress)
        return HashSplit.of(fraction, self.edges)

    def _keep(self, spilled: SpilledEdges) -> None:
        self.blocks.append(spilled)
        for mentions in spilled.mentions:
            self.numbering.add(mentions)
            self.numbering.integers[mentions.type] &= mentions.type not in spilled.text_types
        self.relations.update(spilled.relation_names.get(self.scratch).to_pylist())
        if len(self.relations) > MAX_RELATIONS:
            first = self.samples[0]
            example = f", like --columns {first.likely_columns}" if first.by_position else ""
            raise InputError(
                f"the edges have more than {MAX_RELATIONS} relations, the limit: choose the "
                f"right column for the relation with --columns{example}"
            )
        self.edges += spilled.relations.rows
        self.progress.advance("reading edges", self.edges, None, "edges")

    def _parse(self) -> Iterator[Parsed]:
        first: EdgeFile | None = None
        # For each source that has no edge yet, its first file.
        waiting: dict[EdgeSource, str | None] = {}
        for source, file in self.inputs:
            # The files of one relation share their roles, as all do where there are no types.
            if first is None or (self.numbering.types.named and source not in waiting):
                first = file
            _check_same_roles(first, file, source.split)
            self._record_columns(source, file)
            waiting.setdefault(source, file.source)
            with source.advising():
                for parsed in self._parse_file(source, file):
                    yield parsed
                    waiting[source] = None
            self.skipped_lines += file.reader.skipped_lines
            if isinstance(file.reader, TripleReader):
                self.literals = (self.literals or 0) + file.reader.literals
        for name in filter(None, waiting.values()):
            cause = "has no edge between two nodes" if self.literals else "is empty"
            raise InputError(f"{name} {cause}: it needs at least one row of data")

    def _parse_file(self, source: EdgeSource, file: EdgeFile) -> Iterator[Parsed]:
        roles, types = list(file.columns), self.numbering.types
        optional = isinstance(file.reader, NetworkxReader)
        # A line with no neighbour makes a node, unless it could be of either of two types.
        include = partial(self.numbering.include, node_type=0) if len(types.names) == 1 else None
        for index, block in enumerate(file.blocks(include)):
            if not index:
                sample = self._sample(source, file, block)
                first_row = sample.first_row(file, block.where(0), self.inputs.options.text)
            if not types.named:
                yield Parsed(block, roles, source, None, optional, None if index else first_row)
                continue
            for edge_type, own in self._by_edge_type(source, block, roles, sample):
                is_first = not index and own.numbers_in_file[0] == block.numbers_in_file[0]
                yield Parsed(
                    own, roles, source, edge_type, optional, first_row if is_first else None
                )

    def _by_edge_type(
        self, source: EdgeSource, block: Block, roles: list[str], sample: FileSample
    ) -> Iterator[tuple[EdgeType, Block]]:
        """A held-out file may hold several relations, whose types `--edges` has given."""
        known, flag = self.inputs.sources.edge_types, f"--{source.split}"
        if source.edge_type:
            if "relation" in roles:
                _check_one_relation(block, roles.index("relation"), sample.values["relation"][0])
            yield source.edge_type, block
            return
        if "relation" not in roles:
            raise InputError(
                f"{block.source} has no column of relations, and --edges gives several: say which "
                f"it holds, like {flag} {known[0]}={source.given[0]}"
            )
        encoded = block.names(roles.index("relation"), "relation").dictionary_encode()
        for number, relation in enumerate(encoded.dictionary.to_pylist()):
            own = block.filter(encoded.indices.to_numpy() == number)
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

    def _record_columns(self, source: EdgeSource, file: EdgeFile) -> None:
        """The first file's, and under its name any of another file that differ."""
        if not self.columns:
            self.columns = file.column_roles
        known = {(name.rpartition(": ")[2], role) for name, role in self.columns.items()}
        for name, role in file.column_roles.items():
            if (name.rpartition(": ")[2], role) not in known:
                self.columns[f"{file.source}: {name}"] = role
        for role in file.columns if source.split == "train" else ():
            self._first_with.setdefault(role, file.source)
        if file.idle:
            self.progress.note(f"{file.source}: the time is read only with --split-by time")
        if not source.edge_type:
            self._check_needed_roles()

    def _sample(self, source: EdgeSource, file: EdgeFile, block: Block) -> FileSample:
        sample, samples = FileSample.of(source, file, block), self.samples
        is_new = not samples or samples[-1].origin is not source
        if len(samples) < (_SAMPLED_SOURCES if is_new else _SAMPLED_FILES):
            samples.append(sample)
        return sample

    def _check_needed_roles(self) -> None:
        options, first = self.inputs.options, self.inputs.sources.edges[0]
        needs = (
            ("weight", "--min-weight", options.min_weight is not None),
            ("time", "--split-by time", options.by_time),
        )
        for role, flag, needed in needs:
            if needed and role not in self._first_with:
                raise InputError(
                    first.advice(
                        f"{first.given[0]} has no {role} column for {flag}: give --columns "
                        f"head,tail,{role} or the like, or with a header add {role}=NAME to "
                        "--columns head=NAME,tail=NAME"
                    )
                )

    def _check_what_is_left(self) -> None:
        kept = {block.source for block in self.blocks}
        for source, dropped in self.below_min_weight.items():
            if source not in kept:
                raise InputError(
                    f"{source.given[0]}: all {dropped} edges are below --min-weight: lower it, or "
                    "check which column is the weight"
                )
            if dropped:
                self.progress.note(f"{source.given[0]}: {dropped} edge(s) are below --min-weight")


def _check_same_roles(first: EdgeFile, file: EdgeFile, split: str) -> None:
    differing = set(first.columns) ^ set(file.columns)
    if split != "train" or any(isinstance(each.reader, NetworkxReader) for each in (first, file)):
        differing.discard("weight")
    if differing:
        raise InputError(
            f"only one of {first.source} and {file.source} has a {min(differing)} column: give "
            "all edge files the same columns"
        )


def _check_one_relation(block: Block, index: int, first: str) -> None:
    """The flag names the relation, so a column that tells several apart would be lost."""
    encoded = block.text(index, "relation").dictionary_encode()
    others = [name != first for name in encoded.dictionary.to_pylist()]
    if any(others):
        row = int(np.take(others, encoded.indices.to_numpy()).argmax())
        raise block.error(
            row,
            f"the relation is {clip(encoded[row])} and was {clip(first)}, where the flag gives the "
            "file one: put each relation in a file of its own, or skip that column with --columns "
            "head=NAME,tail=NAME",
        )
