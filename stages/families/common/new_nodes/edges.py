"""The edges that bring new nodes, as a user wrote them. They are held in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from stages.core.graph.edge_titles import end_types, relation_by_header
from stages.core.graph.graph import Vocabulary
from stages.core.runtime.errors import InputError, clip, clip_all
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.memory import LEAST_MEMORY
from stages.core.runtime.units import format_size
from stages.core.tables.block import Block
from stages.core.tables.columns import Expected
from stages.core.tables.edges.file import EdgeFile, open_edges
from stages.core.tables.edges.mtx import MatrixReader
from stages.core.tables.edges.networkx import NetworkxReader
from stages.core.tables.edges.typed import EdgeType, has_types, parse_typed_edges
from stages.core.tables.faults import NoRowsError
from stages.core.tables.files import is_parquet
from stages.core.tables.options import TextFormat
from stages.core.tables.paths import folder_keys, list_files

# Besides its names, an edge takes this much while it is numbered and sorted.
_EDGE_BYTES = 320
_LARGEST_WEIGHT = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class EdgeBlock:
    """`rows` has the columns head, tail and relation, which is null where none was given.

    `weights` are NaN if the file has none, and 0 where `is_low` marks one below `--min-weight`.
    `types` are the types of the two ends, or `ANY_TYPE` where the rows must tell them.
    """

    rows: Block
    weights: np.ndarray
    is_low: np.ndarray
    types: tuple[int, int]


@dataclass(frozen=True)
class NewEdges:
    blocks: list[EdgeBlock]

    def __len__(self) -> int:
        return sum(len(block.rows) for block in self.blocks)

    @property
    def ends(self) -> pa.Array:
        """All heads, and then all tails."""
        return pa.concat_arrays([each.rows.columns[end] for end in (0, 1) for each in self.blocks])

    @property
    def relations(self) -> pa.Array:
        return pa.concat_arrays([block.rows.columns[2] for block in self.blocks])

    @property
    def is_low(self) -> np.ndarray:
        return np.concatenate([block.is_low for block in self.blocks])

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
    return (
        parse_typed_edges("--edges", str(given)) if has_types(str(given)) else (None, Path(given))
    )


def read_edges(
    vocabulary: Vocabulary,
    given: Sequence[str | Path],
    columns: str | None,
    text: TextFormat,
    job: Job,
    min_weight: float | None = None,
    relation: str | None = None,
) -> NewEdges:
    """`min_weight` is by default the one of training. `relation` is for files that name none."""
    least = vocabulary.artifact.meta.get("min_weight") if min_weight is None else min_weight
    threshold = np.float32(-np.inf if least is None else min(least, _LARGEST_WEIGHT))
    blocks, size = [], 0
    for edge_type, path in map(split_flag, given):
        types = _type_numbers(vocabulary, edge_type)
        files = _Files(vocabulary, edge_type, relation, columns, text, least is not None, job)
        for file, own_relation in files.open(path):
            for block in file.blocks():
                rows, weights = _names(file, block, own_relation), _weights(file, block)
                is_low = weights < threshold
                if (negative := ~is_low & (weights < 0)).any():
                    raise block.error(int(negative.argmax()), "the weight is below 0: mend it")
                blocks.append(EdgeBlock(rows, np.where(is_low, 0, weights), is_low, types))
                size += sum(2 * each.nbytes for each in rows.columns) + _EDGE_BYTES * len(rows)
                check_memory(size, file.source, "embed them in parts", job)
    if not len(edges := NewEdges(blocks)):
        raise InputError(f"{clip_all(given)} has no edge: give at least one")
    if min_weight is not None and all(np.isnan(block.weights).all() for block in blocks):
        raise InputError(
            f"{clip_all(given)} has no weights for --min-weight: give --columns head,tail,weight "
            "or the like"
        )
    return edges


def check_memory(size: int, source: object, remedy: str, job: Job) -> None:
    if size > max(job.memory, LEAST_MEMORY):
        raise InputError(
            f"the rows of {source} do not fit in --memory {format_size(job.memory)}: raise that, "
            f"or {remedy}"
        )


def _type_numbers(vocabulary: Vocabulary, edge_type: EdgeType | None) -> tuple[int, int]:
    types = vocabulary.types
    if edge_type and not types.named:
        raise InputError(
            f"{vocabulary.path} has no named types: give the file without {edge_type}="
        )
    if edge_type and (lacking := set(edge_type.ends) - set(types.names)):
        raise InputError(
            f"{vocabulary.path} has no type {clip(min(lacking))}: give one of "
            f"{clip_all(types.names, 20)}"
        )
    return types.of_ends(edge_type)


@dataclass(frozen=True)
class _Files:
    """How to read the files of one flag."""

    vocabulary: Vocabulary
    edge_type: EdgeType | None
    relation: str | None
    columns: str | None
    text: TextFormat
    needs_weights: bool
    job: Job

    def open(self, path: Path) -> Iterator[tuple[EdgeFile, str | None]]:
        """Each file that has rows, and its relation if it has no column for that."""
        files = list_files([path])
        if all(map(is_parquet, files)):
            self.job.progress.no_effect("on Parquet files", **self.text.flags)
        for file in files:
            try:
                yield self._open_one(file, folder_keys(file, [path]))
            except NoRowsError:
                if len(files) == 1:
                    raise

    def _open_one(self, path: Path, keys: dict[str, str]) -> tuple[EdgeFile, str | None]:
        vocabulary, edge_type, text = self.vocabulary, self.edge_type, self.text
        relation = edge_type.relation if edge_type else relation_by_header(vocabulary, path, text)
        relation = relation or self.relation
        types = edge_type.ends if edge_type else end_types(vocabulary, relation)
        expected = Expected(types, weight=self.needs_weights)
        file = open_edges(path, text, self.columns, self.job.progress, keys, expected=expected)
        if edge_type and "relation" in file.columns:
            raise InputError(
                f"{file.source} has a relation column, and its flag names a relation too: give the "
                "file alone, or skip the column with --columns head,_,tail or the like"
            )
        if isinstance(matrix := file.reader, MatrixReader):
            both_ways = vocabulary.undirected and vocabulary.signatures.within_types
            matrix.mirrors = matrix.is_symmetric and not both_ways
        return file, relation


def _names(file: EdgeFile, block: Block, relation: str | None) -> Block:
    roles = list(file.columns)
    columns = [block.names(roles.index(role), role) for role in ("head", "tail")]
    if "relation" in roles:
        relations = block.names(roles.index("relation"), "relation")
    else:
        relations = pa.repeat(pa.scalar(relation, pa.string()), len(block))
    return replace(block, columns=[*columns, relations])


def _weights(file: EdgeFile, block: Block) -> np.ndarray:
    """A networkx file may give weights to only some of its edges."""
    if "weight" not in file.columns:
        return np.full(len(block), np.nan, np.float32)
    column = block.columns[list(file.columns).index("weight")]
    column = column.fill_null("1") if isinstance(file.reader, NetworkxReader) else column
    weights = replace(block, columns=[column]).numbers(0, "weight")
    if weights.ndim > 1:
        raise block.error(0, "the weight is a list: give one number")
    return weights
