"""Write a block of edges to the scratch file, until its nodes have numbers. On any thread."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.runtime.errors import InputError
from stages.core.storage.spill import Scratch, Stored
from stages.core.storage.spilled_text import SpilledText
from stages.core.tables.block import Block
from stages.core.tables.edges.typed import EdgeType
from stages.core.tables.times import read_times
from stages.partition.holdout import Times, pair_hashes
from stages.partition.numbering import Mentions, Numbering
from stages.partition.options import PartitionOptions
from stages.partition.samples import FirstRow
from stages.partition.sources import EdgeSource

PLAIN_RELATION = "link"
_ZERO = r"^[+-]?(?:0+[.,]?0*|[.,]0+)(?:[eE][+-]?\d+)?$"


class Parsed(NamedTuple):
    block: Block
    roles: list[str]
    source: EdgeSource
    edge_type: EdgeType | None
    weight_is_optional: bool
    first_row: FirstRow | None


class Place(NamedTuple):
    """Where a block's rows are, for an error that shows only once all are read."""

    file: str
    unit: str
    numbers: Stored


class SpilledEdges(NamedTuple):
    source: EdgeSource
    edge_type: EdgeType | None
    # The names of heads and then of tails, or of both together if they are of one type.
    mentions: list[Mentions]
    # The types whose names the block has as text, and not as integers.
    text_types: set[int]
    # On disk, since even a small array that is kept for each block fragments the heap.
    relation_names: SpilledText
    relations: Stored
    # What `--holdout` goes by: the hash of each pair, or each time.
    holdout_keys: Stored | None
    weights: Stored | None
    # How many of the edges that were given as held out have the weight 0.
    zero_weights: int
    first_row: FirstRow | None
    place: Place | None


class Outcome(NamedTuple):
    """`spilled` is None if `--min-weight` dropped all of the block. `low` has what it dropped."""

    source: EdgeSource
    spilled: SpilledEdges | None
    dropped: int
    times: Times | None
    low: SpilledEdges | None


@dataclass(frozen=True)
class Spiller:
    options: PartitionOptions
    numbering: Numbering
    scratch: Scratch
    keeps_places: bool

    def spill(self, parsed: Parsed) -> Outcome:
        with parsed.source.advising():
            kept, weights, below = self._weighed(parsed)
            dropped, low = len(parsed.block) - len(kept.block), None
            if below and len(below := _whole_rows(below)):
                # Such a row makes no node, and is kept only if other rows make both of its own.
                known = parsed._replace(block=below, first_row=None)
                low = self._spill(known, None, _times(known), makes_nodes=False)
            if not len(kept.block):
                return Outcome(parsed.source, None, dropped, None, low)
            spilled = self._spill(kept, weights, times := _times(kept))
        return Outcome(
            parsed.source, spilled, dropped, None if times is None else Times.of(times), low
        )

    def _weighed(self, parsed: Parsed) -> tuple[Parsed, np.ndarray | None, Block | None]:
        """The edges that `--min-weight` leaves, their weights, and the rows that it does not."""
        least = self.options.min_weight
        if "weight" not in parsed.roles:
            return parsed, None, None
        if parsed.source.split != "train" and least is None:
            # Nothing but `export` uses these, so they need not be numbers.
            with suppress(InputError):
                return parsed, _not_negative(parsed.block, _weights(parsed)), None
            return parsed, None, None
        weights, below = _weights(parsed), None
        if least is not None:
            compared = np.ones(len(parsed.block), np.float32) if weights is None else weights
            keep = compared >= np.float32(min(least, float(np.finfo(np.float32).max)))
            first_row = parsed.first_row if keep[0] else None
            below = parsed.block.filter(~keep)
            parsed = parsed._replace(block=parsed.block.filter(keep), first_row=first_row)
            weights = None if weights is None else weights[keep]
        return parsed, _not_negative(parsed.block, weights), below

    def _spill(
        self,
        parsed: Parsed,
        weights: np.ndarray | None,
        times: np.ndarray | None,
        makes_nodes: bool = True,
    ) -> SpilledEdges:
        block, put = parsed.block, self.scratch.put
        types = self.numbering.types.of_ends(parsed.edge_type)
        places = [parsed.roles.index(end) for end in ("head", "tail")]
        names = [block.names(places[0], "head"), block.names(places[1], "tail")]
        if types[0] == types[1]:
            names = [pa.concat_arrays(names)]
        spill = partial(self.numbering.spill, makes_nodes=makes_nodes)
        mentions, hashes = zip(*map(spill, names, types), strict=True)
        holdout_keys = times
        if self.options.holdout and not self.options.by_time:
            heads, tails = np.concatenate(hashes).reshape(2, -1)
            holdout_keys = pair_hashes(heads, tails, types[0] != types[1])
        relation_names, relations = _relations(parsed)
        return SpilledEdges(
            parsed.source,
            parsed.edge_type,
            list(mentions),
            {each for each, at in zip(types, places, strict=True) if _is_text(block.columns[at])},
            SpilledText.put(self.scratch, relation_names),
            put(relations),
            None if holdout_keys is None else put(holdout_keys),
            None if weights is None else put(weights),
            _held_out_zeros(parsed),
            parsed.first_row,
            Place(block.source, block.unit, put(block.numbers_in_file))
            if self.keeps_places
            else None,
        )


def _times(parsed: Parsed) -> np.ndarray | None:
    return read_times(parsed.block, parsed.roles.index("time")) if "time" in parsed.roles else None


def _whole_rows(block: Block) -> Block:
    """The rows with no empty field. A row that trains nothing is no reason to refuse the file."""
    is_whole = np.ones(len(block), bool)
    for column in block.columns:
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            is_whole &= pc.not_equal(column.fill_null(""), "").to_numpy(False)
        else:
            is_whole &= column.is_valid().to_numpy(False)
    return block.filter(is_whole)


def _is_text(column: pa.Array) -> bool:
    return not pa.types.is_integer(getattr(column.type, "value_type", column.type))


def _relations(parsed: Parsed) -> tuple[pa.Array, np.ndarray]:
    """The distinct relations, and each edge's place among them."""
    block, roles, edge_type = parsed.block, parsed.roles, parsed.edge_type
    if "relation" in roles and not edge_type:
        encoded = block.names(roles.index("relation"), "relation").dictionary_encode()
        return encoded.dictionary, encoded.indices.to_numpy()
    name = edge_type.relation if edge_type else PLAIN_RELATION
    return pa.array([name]), np.zeros(len(block), np.uint8)


def _weights(parsed: Parsed) -> np.ndarray | None:
    """Where a weight is optional, an edge without one has 1. None if no edge has one."""
    block, index = parsed.block, parsed.roles.index("weight")
    if parsed.weight_is_optional:
        column = block.columns[index]
        if column.null_count == len(column):
            return None
        block, index = replace(block, columns=[column.fill_null("1")]), 0
    values = block.numbers(index, "weight")
    if values.ndim > 1:
        raise _bad_weight(block, values, 0)
    return values


def _not_negative(block: Block, weights: np.ndarray | None) -> np.ndarray | None:
    if weights is not None and weights.min(initial=0) < 0:
        raise _bad_weight(block, weights, int(weights.argmin()))
    return weights


def _bad_weight(block: Block, weights: np.ndarray, row: int) -> InputError:
    return block.error(
        row,
        f"the weight is {weights[row]}: give one number, 0 or more, or skip the column with "
        "--columns head,tail,_ or the like",
    )


def _held_out_zeros(parsed: Parsed) -> int:
    if parsed.source.split == "train" or "weight" not in parsed.roles:
        return 0
    index = parsed.roles.index("weight")
    if pa.types.is_nested(parsed.block.columns[index].type):
        return 0
    texts = parsed.block.text(index, "weight")
    return pc.match_substring_regex(texts, f"{_ZERO}|^false$").true_count
