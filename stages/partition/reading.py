"""The one pass over the edge files: parse them, and spill their edges and names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.job import Progress
from stages.core.runtime.threads import Team
from stages.core.storage.hashing import mix
from stages.core.storage.spill import Scratch, Stored
from stages.core.tables.block import Block
from stages.core.tables.columns import edge_columns
from stages.core.tables.files import open_table
from stages.partition.numbering import Mentions, Numbering
from stages.partition.options import PartitionOptions

MAX_RELATIONS = 100_000
PLAIN_RELATION = "link"
_WORDLIKE = re.compile(r"[^\W\d_]{2}[^\W\d]*(?:[ .-][^\W\d]+)*")


class _Parsed(NamedTuple):
    block: Block
    roles: list[str]
    split: str
    header_unsure: bool


class SpilledEdges(NamedTuple):
    split: str
    mentions: list[Mentions]
    relation_names: pa.Array
    relations: Stored
    pair_hashes: Stored
    weights: Stored | None
    # Where its first row stands and what it says, if that row might be a header.
    suspect: str | None


@dataclass
class EdgeReader:
    options: PartitionOptions
    numbering: Numbering
    scratch: Scratch
    block_bytes: int
    progress: Progress
    blocks: list[SpilledEdges] = field(default_factory=list)
    relations: set[str] = field(default_factory=set)
    edges: int = 0
    skipped_lines: int = 0

    def read(self, files: dict[str, list[Path]], team: Team) -> None:
        for spilled in team.map(self._spill, self._parse(files)):
            self.blocks.append(spilled)
            for mentions in spilled.mentions:
                self.numbering.add(mentions)
            self.relations.update(spilled.relation_names.to_pylist())
            if len(self.relations) > MAX_RELATIONS:
                raise InputError(
                    f"the edges have more than {MAX_RELATIONS} relations, the limit: check with "
                    "--columns that the right column is the relation"
                )
            self.edges += spilled.relations.rows
            self.progress.advance("reading edges", self.edges, None, "edges")

    def _parse(self, files: dict[str, list[Path]]) -> Iterator[_Parsed]:
        first: tuple[str, set[str]] | None = None
        for split, paths in files.items():
            rows = 0
            for path in paths:
                table = open_table(path, self.options.text, self.block_bytes)
                columns = edge_columns(table, self.options.columns, self.progress)
                first = first or (table.source, set(columns))
                differing = set(columns) ^ first[1]
                if differing - (set() if split == "train" else {"weight"}):
                    raise InputError(
                        f"only one of {first[0]} and {table.source} has a {min(differing)} "
                        "column: give all edge files the same columns"
                    )
                unsure = table.header is None and self.options.text.header is None
                for block in table.blocks(list(columns.values())):
                    yield _Parsed(block, list(columns), split, unsure)
                    rows, unsure = rows + len(block), False
                self.skipped_lines += table.skipped_lines
            if paths and not rows:
                raise InputError(f"{paths[0]} is empty: it needs at least one row of data")

    def _spill(self, parsed: _Parsed) -> SpilledEdges:
        block, roles = parsed.block, parsed.roles
        heads, tails = (block.names(roles.index(role), role) for role in ("head", "tail"))
        sides = [heads, tails] if self.options.bipartite else [pa.concat_arrays([heads, tails])]
        spilled = [self.numbering.spill(names, side) for side, names in enumerate(sides)]
        keys = np.concatenate([keys for _, keys in spilled]).reshape(2, -1)
        # A sum is the same either way round, so a pair and its reverse fall in the same split.
        pair_hashes = (mix(keys[0] + keys[1]) >> np.uint64(32)).astype(np.uint32)

        if "relation" in roles:
            encoded = block.names(roles.index("relation"), "relation").dictionary_encode()
            relation_names, relations = encoded.dictionary, encoded.indices.to_numpy()
        else:
            relation_names, relations = pa.array([PLAIN_RELATION]), np.zeros(len(block), np.uint8)

        weights = None
        if "weight" in roles and parsed.split == "train":
            values = block.numbers(roles.index("weight"), "weight")
            if values.ndim > 1 or values.min() < 0:
                row = int(values.argmin()) if values.ndim == 1 else 0
                raise block.error(row, f"the weight is {values[row]}: give one number, 0 or more")
            weights = self.scratch.put(values)

        ends = [heads[0].as_py(), tails[0].as_py()]
        wordlike = parsed.header_unsure and all(map(_WORDLIKE.fullmatch, ends))
        return SpilledEdges(
            parsed.split,
            [mentions for mentions, _ in spilled],
            relation_names,
            self.scratch.put(relations),
            self.scratch.put(pair_hashes),
            weights,
            f"{block.where(0)}: {clip(ends[0])} and {clip(ends[1])}" if wordlike else None,
        )
