"""The edges that bring new nodes, as a user wrote them. They are held in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import tee
from pathlib import Path

import numpy as np
import pyarrow as pa

from stages.core.graph.edge_files import EdgeFlags, open_edges
from stages.core.graph.graph import Vocabulary
from stages.core.graph.node_types import ANY_TYPE
from stages.core.runtime.errors import InputError, clip, clip_all
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.memory import LEAST_MEMORY
from stages.core.runtime.units import format_size
from stages.core.tables.block import Block
from stages.core.tables.edges.roles import ENDS, TYPES, Expected
from stages.core.tables.edges.typed import EdgeType, has_types, parse_typed_edges
from stages.core.tables.edges.weights import below_least, read_weights, refuse_negative
from stages.core.tables.paths import user_path
from stages.core.tables.rows import Rows, note_incomplete
from stages.core.tables.times import Clock

# Besides its names, an edge takes this much while it is numbered and sorted.
_EDGE_BYTES = 320


@dataclass(frozen=True)
class EdgeBlock:
    """`rows` has the columns head, tail and relation, which is null where none was given.

    `weights` are NaN if the file has none, and 0 where `is_low` marks one below `--min-weight`.
    `types` are the types of the two ends, or `ANY_TYPE` where the rows must tell them.
    `places` rise with the rows of all files, and `times` are there if they have been read.
    """

    rows: Block
    weights: np.ndarray
    is_low: np.ndarray
    types: tuple[int, int]
    places: np.ndarray
    times: np.ndarray | None


@dataclass(frozen=True)
class NewEdges:
    blocks: list[EdgeBlock]

    def __len__(self) -> int:
        return sum(len(block.rows) for block in self.blocks)

    @property
    def ends(self) -> pa.Array:
        """All heads, and then all tails."""
        return pa.concat_arrays([each.rows[end] for end in ENDS for each in self.blocks])

    @property
    def relations(self) -> pa.Array:
        return pa.concat_arrays([block.rows["relation"] for block in self.blocks])

    @property
    def is_low(self) -> np.ndarray:
        return np.concatenate([block.is_low for block in self.blocks])

    @property
    def steps(self) -> np.ndarray:
        """Each edge's step in time, from 0: by the times if all have one, and else by the rows."""
        times = [block.times for block in self.blocks if block.times is not None]
        order = times if len(times) == len(self.blocks) else [each.places for each in self.blocks]
        return np.unique(np.concatenate(order), return_inverse=True)[1]

    @property
    def counts(self) -> Summary:
        return {"edges": len(self), "below_min_weight": int(self.is_low.sum())}

    def weights(self, usual: float) -> np.ndarray:
        """`usual` is for the edges that were given none."""
        return np.nan_to_num(np.concatenate([block.weights for block in self.blocks]), nan=usual)

    @property
    def types(self) -> np.ndarray:
        """A row for the heads, and one for the tails."""
        sizes = [len(block.rows) for block in self.blocks]
        return np.repeat([block.types for block in self.blocks], sizes, axis=0).T.copy()

    def error(self, edge: int, cause: str) -> InputError:
        stops = np.cumsum([len(block.rows) for block in self.blocks])
        index = int(stops.searchsorted(edge, "right"))
        return self.blocks[index].rows.error(edge - stops[index], cause)


def split_flag(given: str | Path) -> tuple[EdgeType | None, Path]:
    """FILE, or HEAD:RELATION:TAIL=FILE."""
    if has_types(str(given)):
        return parse_typed_edges("--edges", str(given))
    return None, user_path(given)


def read_edges(
    vocabulary: Vocabulary,
    given: Sequence[str | Path],
    flags: EdgeFlags,
    job: Job,
    min_weight: float | None = None,
    may_be_empty: bool = False,
    clock: Clock | None = None,
) -> NewEdges:
    """`min_weight` is by default the one of training. Times are read only if there is a `clock`."""
    least = vocabulary.artifact.meta.get("min_weight") if min_weight is None else min_weight
    expected, blocks = Expected(needs_weight=least is not None), []
    size = count = 0
    for edge_type, path in map(split_flag, given):
        if edge_type and not vocabulary.types.named:
            raise InputError(
                f"{vocabulary.path} has no named types: give the file without {edge_type}="
            )
        files = open_edges(vocabulary, path, flags, expected, job.progress, edge_type, may_be_empty)
        for rows, relation in files:
            if edge_type and "relation" in rows.roles:
                raise InputError(
                    f"{rows.table.source} has a relation column, and its flag names a relation "
                    "too: give the file alone, or skip the column with --columns relation=_"
                )
            for block in _timed_blocks(rows, clock):
                places = pa.array(np.arange(count, count := count + len(block)))
                block = block.with_columns({"place": places})
                for types, own in _by_types(vocabulary, block, edge_type):
                    blocks.append(_edge_block(own, relation or flags.relation, types, least))
                size += sum(2 * each.nbytes for each in block.columns.values())
                size += _EDGE_BYTES * len(block)
                check_memory(size, block.source, "embed them in parts", job)
            note_incomplete(rows.table, job.progress)
    if not blocks and not may_be_empty:
        raise InputError(f"{clip_all(given)} has no edge: give at least one")
    if blocks and min_weight is not None and all(np.isnan(each.weights).all() for each in blocks):
        raise InputError(
            f"{clip_all(given)} has no weights for --min-weight: give --columns head,tail,weight "
            "or the like"
        )
    return NewEdges(blocks)


def _timed_blocks(rows: Rows, clock: Clock | None) -> Iterator[Block]:
    """The blocks, whose `time` is in microseconds if they have one."""
    unread = ("split",) if clock else ("split", "time")
    wanted = {role: at for role, at in rows.roles.items() if role not in unread}
    blocks = replace(rows, roles=wanted).blocks()
    if not clock or "time" not in wanted:
        yield from blocks
        return
    blocks, ahead = tee(blocks)
    # The few days of a later file may not tell the day from the month, as those of training did.
    if not clock.order and (first := next(ahead, None)) is not None:
        clock = Clock.of(first, ahead, clock.format)
    del ahead
    for block in blocks:
        yield block.with_columns({"time": pa.array(clock.read(block))})


def check_memory(size: int, source: object, remedy: str, job: Job) -> None:
    if size > max(job.memory, LEAST_MEMORY):
        raise InputError(
            f"the rows of {source} do not fit in --memory {format_size(job.memory)}: raise that, "
            f"or {remedy}"
        )


def _by_types(
    vocabulary: Vocabulary, block: Block, edge_type: EdgeType | None
) -> Iterator[tuple[tuple[int, int], Block]]:
    """The rows of each pair of types that the flag or the columns give."""
    types = vocabulary.types
    if not edge_type and not all(role in block for role in TYPES):
        yield types.of_ends(None), block
        return
    for names, own in [(list(edge_type.ends), block)] if edge_type else block.groups(TYPES):
        head, tail = types.numbers(pa.array(names)).tolist()
        if ANY_TYPE in (head, tail):
            raise InputError(
                f"{vocabulary.path} has no type {clip(names[head != ANY_TYPE])}: give one of "
                f"{clip_all(types.names, 20)}"
            )
        yield (head, tail), own


def _edge_block(
    block: Block, relation: str | None, types: tuple[int, int], least: float | None
) -> EdgeBlock:
    names = {end: block.names(end) for end in ENDS}
    names["relation"] = pa.repeat(pa.scalar(relation, pa.string()), len(block))
    if "relation" in block:
        names["relation"] = block.names("relation")
    weights = read_weights(block)
    is_low = below_least(weights, len(block), least)
    weights = np.where(is_low, 0, np.float32("nan") if weights is None else weights)
    refuse_negative(block, weights)
    places, times = block["place"].to_numpy(), block["time"].to_numpy() if "time" in block else None
    return EdgeBlock(replace(block, columns=names), weights, is_low, types, places, times)
