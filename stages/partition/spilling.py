"""Write a block of edges to the scratch file, until its nodes have numbers. On any thread."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stages.core.runtime.errors import InputError
from stages.core.storage.spill import Scratch, Stored
from stages.core.storage.spilled_text import SpilledText
from stages.core.tables.block import Block
from stages.core.tables.edges.roles import ENDS
from stages.core.tables.edges.weights import below_least, read_weights, refuse_negative
from stages.core.tables.rows import COPIED, whole_rows
from stages.core.tables.times import Clock
from stages.partition.dating import Dating
from stages.partition.holdout import pair_hashes
from stages.partition.numbering import Mentions, Numbering
from stages.partition.options import PartitionOptions
from stages.partition.sources import EdgeSource

PLAIN_RELATION = "link"
# The role of each row's place in the whole input.
ROW = f"{COPIED}row"


class FirstRow(NamedTuple):
    """A row that was read as an edge, where a header could stand."""

    where: str
    head: str
    tail: str
    fields: list[str]
    origin: EdgeSource


class Parsed(NamedTuple):
    """Rows of one split and one pair of types. `relation` is the one that a flag gives them."""

    block: Block
    source: EdgeSource
    split: str
    types: tuple[int, int]
    relation: str | None
    clock: Clock | None
    first_row: FirstRow | None

    def keeping(self, keep: np.ndarray) -> "Parsed":
        first_row = self.first_row if len(keep) and keep[0] else None
        return self._replace(block=self.block.filter(keep), first_row=first_row)


class Place(NamedTuple):
    """Where a block's rows are, for an error that shows only once all are read."""

    file: str
    unit: str
    numbers: Stored


class SpilledEdges(NamedTuple):
    source: EdgeSource
    split: str
    # The names of heads and then of tails, or of both together if they are of one type.
    mentions: list[Mentions]
    # The types whose names the block has as text, and not as integers.
    text_types: set[int]
    # On disk, since even a small array that is kept for each block fragments the heap.
    relation_names: SpilledText
    relations: Stored
    # What the split goes by: the hash of each pair, each time, or what `LastSplit` writes here.
    holdout_keys: Stored | None
    weights: Stored | None
    times: Stored | None
    rows: Stored | None
    first_row: FirstRow | None
    place: Place | None

    @property
    def columns(self) -> list[Stored]:
        """What it has of each edge in the scratch file."""
        own = self.relations, self.holdout_keys, self.weights, self.times, self.rows
        return [each.positions for each in self.mentions] + list(filter(None, own))


class Outcome(NamedTuple):
    """`spilled` is None if no row is left. `low` has the rows below `--min-weight`.

    `times` are those of `spilled`, and `time_fault` is why they could not be read.
    """

    source: EdgeSource
    spilled: SpilledEdges | None
    times: np.ndarray | None
    time_fault: InputError | None
    low: SpilledEdges | None
    below_min_weight: int
    false_edges: int


@dataclass(frozen=True)
class Spiller:
    options: PartitionOptions
    numbering: Numbering
    scratch: Scratch
    dating: Dating
    keeps_places: bool

    def spill(self, parsed: Parsed) -> Outcome:
        with parsed.source.advising():
            weights, low = self._weights(parsed), None
            is_low = below_least(weights, len(parsed.block), self.options.min_weight)
            # A held-out row that weighs nothing, or is marked -1, is a false edge.
            is_false = ~is_low & (parsed.split != "train" and weights is not None and weights <= 0)
            if is_low.any() and len(below := whole_rows(parsed.block.filter(is_low))):
                # Such a row makes no node, and is kept only if other rows make both of its own.
                rows = parsed._replace(block=below, first_row=None)
                low_times = self._times(rows) if self.options.needs_times else None
                low = self._spill(rows, None, low_times, makes_nodes=False)
            kept, spilled = parsed.keeping(keep := ~is_low & ~is_false), None
            if weights is not None:
                refuse_negative(kept.block, weights := weights[keep])
        try:
            times, fault = self._times(kept), None
        except InputError as error:
            times, fault = None, error
        if len(kept.block):
            with parsed.source.advising():
                spilled = self._spill(kept, weights, times)
        counts = int(is_low.sum()), int(is_false.sum())
        return Outcome(parsed.source, spilled, times, fault, low, *counts)

    def _times(self, parsed: Parsed) -> np.ndarray | None:
        return self.dating.read(parsed.block, parsed.clock) if parsed.clock else None

    def _weights(self, parsed: Parsed) -> np.ndarray | None:
        if parsed.split == "train" or self.options.min_weight is not None:
            return read_weights(parsed.block)
        # Nothing trains on these, so they need not be numbers.
        with suppress(InputError):
            return read_weights(parsed.block)
        return None

    def _spill(
        self,
        parsed: Parsed,
        weights: np.ndarray | None,
        times: np.ndarray | None,
        makes_nodes: bool = True,
    ) -> SpilledEdges:
        block, put, types = parsed.block, self.scratch.put, parsed.types
        names = _ids(block)
        if types[0] == types[1]:
            names = [pa.concat_arrays(names)]
        spill = partial(self.numbering.spill, makes_nodes=makes_nodes)
        mentions, hashes = zip(*map(spill, names, types), strict=True)
        stored_times, holdout_keys = None if times is None else put(times), None
        if self.options.by_time:
            holdout_keys = stored_times
        elif self.options.by_last:
            holdout_keys = put(np.zeros(len(block), np.uint8))
        elif self.options.holdout:
            heads, tails = np.concatenate(hashes).reshape(2, -1)
            holdout_keys = put(pair_hashes(heads, tails, types[0] != types[1]))
        relation_names, relations = _relations(parsed)
        place = (
            Place(block.source, block.unit, put(block.numbers_in_file))
            if self.keeps_places
            else None
        )
        return SpilledEdges(
            parsed.source,
            parsed.split,
            list(mentions),
            {
                t
                for t, end in zip(types, ENDS, strict=True)
                if not pa.types.is_integer(block[end].type)
            },
            SpilledText.put(self.scratch, relation_names),
            put(relations),
            holdout_keys,
            None if weights is None else put(weights),
            stored_times,
            put(block[ROW].to_numpy()) if ROW in block else None,
            parsed.first_row,
            place,
        )


def _ids(block: Block) -> list[pa.Array]:
    """The heads and the tails. Integers stay so, since only the distinct ones need become text."""
    columns = [block[end] for end in ENDS]
    if all(pa.types.is_integer(each.type) and not each.null_count for each in columns):
        with suppress(pa.ArrowInvalid):
            return [each.cast(pa.int64()) for each in columns]
    return [block.names(end) for end in ENDS]


def _relations(parsed: Parsed) -> tuple[pa.Array, np.ndarray]:
    """The distinct relations, and each edge's place among them."""
    if "relation" in parsed.block and not parsed.relation:
        encoded = parsed.block.names("relation").dictionary_encode()
        return encoded.dictionary, encoded.indices.to_numpy()
    return pa.array([parsed.relation or PLAIN_RELATION]), np.zeros(len(parsed.block), np.uint8)
