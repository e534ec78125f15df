"""The one pass over the edge files: parse them, and spill their edges and names."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Progress
from stages.core.runtime.threads import Team
from stages.core.storage.hashing import mix
from stages.core.storage.spill import Scratch, Stored
from stages.core.tables.block import Block
from stages.core.tables.columns import counts_rows
from stages.core.tables.edges.adjlist import AdjacencyReader
from stages.core.tables.edges.file import EdgeFile
from stages.core.tables.edges.networkx import NetworkxReader
from stages.core.tables.edges.ntriples import TripleReader
from stages.core.tables.edges.rows import FormatReader
from stages.core.tables.words import role_of
from stages.partition.inputs import EdgeInputs
from stages.partition.numbering import Mentions, Numbering

MAX_RELATIONS = 100_000
PLAIN_RELATION = "link"
_SAMPLED_ROWS, _SAMPLED_FILES = 1000, 10
_ZERO = r"^[+-]?(?:0+[.,]?0*|[.,]0+)(?:[eE][+-]?\d+)?$"


class FirstRow(NamedTuple):
    """A row that was read as an edge, where a header could stand."""

    where: str
    head: str
    tail: str
    fields: list[str]


class FileSample(NamedTuple):
    """The first names of a file by their role, and how it was read."""

    source: str
    trains: bool
    values: dict[str, list[str]]
    titles: list[str]
    is_table: bool
    by_position: bool

    @property
    def likely_columns(self) -> str:
        """If the middle of three columns holds nodes, the end with fewer names is the relation."""
        heads, tails = self.values["head"], self.values["tail"]
        if counts_rows(heads) and len(set(tails)) > len(set(self.values["relation"])) / 2:
            return "_,head,tail"
        return "head,tail,relation" if len(set(tails)) <= len(set(heads)) else "relation,head,tail"


class SpilledEdges(NamedTuple):
    split: str
    mentions: list[Mentions]
    relation_names: pa.Array
    relations: Stored
    pair_hashes: Stored | None
    weights: Stored | None
    # Among edges that were given as held out, whose weights are not kept.
    zero_weights: int
    first_row: FirstRow | None


class _Parsed(NamedTuple):
    block: Block
    roles: list[str]
    split: str
    weight_is_optional: bool
    first_row: FirstRow | None


@dataclass
class EdgeReader:
    inputs: EdgeInputs
    numbering: Numbering
    scratch: Scratch
    progress: Progress
    blocks: list[SpilledEdges] = field(default_factory=list)
    relations: set[str] = field(default_factory=set)
    samples: list[FileSample] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    edges: int = 0
    skipped_lines: int = 0
    literals: int | None = None

    def read(self, team: Team) -> None:
        for spilled in team.map(self._spill, self._parse()):
            self.blocks.append(spilled)
            for mentions in spilled.mentions:
                self.numbering.add(mentions)
            self.relations.update(spilled.relation_names.to_pylist())
            if len(self.relations) > MAX_RELATIONS:
                first = self.samples[0]
                example = f", like --columns {first.likely_columns}" if first.by_position else ""
                raise InputError(
                    f"the edges have more than {MAX_RELATIONS} relations, the limit: choose the "
                    f"right column for the relation with --columns{example}"
                )
            self.edges += spilled.relations.rows
            self.progress.advance("reading edges", self.edges, None, "edges")

    def _parse(self) -> Iterator[_Parsed]:
        first: tuple[str, set[str], bool] | None = None
        # For each split that has no edge yet, its first file.
        waiting: dict[str, str | None] = {}
        for split, file in self.inputs:
            optional, roles = isinstance(file.reader, NetworkxReader), list(file.columns)
            first = first or (file.source, set(roles), optional)
            may_differ = {"weight"} if split != "train" or optional or first[2] else set()
            if differing := (set(roles) ^ first[1]) - may_differ:
                raise InputError(
                    f"only one of {first[0]} and {file.source} has a {min(differing)} column: give "
                    "all edge files the same columns"
                )
            self._record_columns(file)
            waiting.setdefault(split, file.source)
            # In a bipartite graph such a line may be either side's, so there it makes no node.
            include = None if self.inputs.options.bipartite else self.numbering.include
            for index, block in enumerate(file.blocks(include and partial(include, side=0))):
                first_row = None if index else self._look_at(file, split, block)
                yield _Parsed(block, roles, split, optional, first_row)
                waiting[split] = None
            self.skipped_lines += file.reader.skipped_lines
            if isinstance(file.reader, TripleReader):
                self.literals = (self.literals or 0) + file.reader.literals
        for source in filter(None, waiting.values()):
            cause = "has no edge between two nodes" if self.literals else "is empty"
            raise InputError(f"{source} {cause}: it needs at least one row of data")

    def _record_columns(self, file: EdgeFile) -> None:
        """The first file's, and under its name any of another file that differ."""
        if not self.columns:
            self.columns = file.column_roles
        known = {(name.rpartition(": ")[2], role) for name, role in self.columns.items()}
        for name, role in file.column_roles.items():
            if (name.rpartition(": ")[2], role) not in known:
                self.columns[f"{file.source}: {name}"] = role

    def _look_at(self, file: EdgeFile, split: str, block: Block) -> FirstRow | None:
        """Keep the top of a file's first block for the check of the graph's structure."""
        options, reader = self.inputs.options, file.reader
        top = replace(block, columns=[column[:_SAMPLED_ROWS] for column in block.columns])
        values = {
            role: top.names(index, role).to_pylist()
            for index, role in enumerate(file.columns)
            if role != "weight"
        }
        is_table = not isinstance(reader, FormatReader)
        if len(self.samples) < _SAMPLED_FILES or (split != "train" and self.samples[-1].trains):
            named = "relation" in map(role_of, file.table.header or []) or file.table is not reader
            by_position = is_table and options.columns is None and not named
            trains, titles = split == "train", file.end_titles
            self.samples.append(
                FileSample(file.source, trains, values, titles, is_table, by_position)
            )
        head, tail = values["head"][0], values["tail"][0]
        if isinstance(reader, AdjacencyReader) and reader.may_hide_header:
            return FirstRow(block.where(0), head, tail, [head, tail])
        if reader.header is None and options.text.header is None:
            return FirstRow(block.where(0), head, tail, reader.sample[0])
        return None

    def _spill(self, parsed: _Parsed) -> SpilledEdges:
        block, roles, options = parsed.block, parsed.roles, self.inputs.options
        heads, tails = (block.names(roles.index(role), role) for role in ("head", "tail"))
        sides = [heads, tails] if options.bipartite else [pa.concat_arrays([heads, tails])]
        spilled = [self.numbering.spill(names, side) for side, names in enumerate(sides)]
        pair_hashes = None
        if options.holdout:
            keys = np.concatenate([keys for _, keys in spilled]).reshape(2, -1)
            # A sum is the same either way round, so a pair and its reverse fall in the same split.
            hashes = mix(keys[0] + keys[1]) >> np.uint64(32)
            pair_hashes = self.scratch.put(hashes.astype(np.uint32))

        if "relation" in roles:
            encoded = block.names(roles.index("relation"), "relation").dictionary_encode()
            relation_names, relations = encoded.dictionary, encoded.indices.to_numpy()
        else:
            relation_names, relations = pa.array([PLAIN_RELATION]), np.zeros(len(block), np.uint8)

        weights, zero_weights = None, 0
        if "weight" in roles and parsed.split == "train":
            values = _weights(block, roles.index("weight"), parsed.weight_is_optional)
            weights = None if values is None else self.scratch.put(values)
        elif "weight" in roles and not pa.types.is_nested(
            block.columns[roles.index("weight")].type
        ):
            texts = block.text(roles.index("weight"), "weight")
            zero_weights = pc.match_substring_regex(texts, f"{_ZERO}|^false$").true_count

        return SpilledEdges(
            parsed.split,
            [mentions for mentions, _ in spilled],
            relation_names,
            self.scratch.put(relations),
            pair_hashes,
            weights,
            zero_weights,
            parsed.first_row,
        )


def _weights(block: Block, index: int, optional: bool) -> np.ndarray | None:
    """Where a weight is `optional`, an edge without one has 1. None if no edge has one."""
    if optional:
        column = block.columns[index]
        if column.null_count == len(column):
            return None
        block, index = replace(block, columns=[column.fill_null("1")]), 0
    values = block.numbers(index, "weight")
    if values.ndim > 1 or values.min() < 0:
        row = int(values.argmin()) if values.ndim == 1 else 0
        raise block.error(
            row,
            f"the weight is {values[row]}: give one number, 0 or more, or skip the column with "
            "--columns head,tail,_ or the like",
        )
    return values
