"""Writing vectors for other tools, as Parquet, NPY, TSV, JSON Lines or word2vec text."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Progress
from stages.core.runtime.locations import StandardOutput
from stages.core.storage.drafts import clear_drafts, replace_files
from stages.core.storage.npy import as_bytes, header_bytes
from stages.core.tables.output import (
    JSON_SUFFIXES,
    check_suffix,
    join_fields,
    write_draft,
    write_lines,
)

VECTOR_SUFFIXES = (".parquet", ".npy", ".tsv", ".vec", *JSON_SUFFIXES)
_IDS = b"gemb.vectors"
# These formats list the untrained nodes in a second file.
_NO_ROOM_FOR_FLAG = (".tsv", ".vec")


class Block(NamedTuple):
    """`labels` holds the id first, and then `side` or `type`, `name` and `trained`, if any."""

    labels: dict[str, pa.Array]
    vectors: np.ndarray

    def embedding(self) -> pa.Array:
        return pa.FixedSizeListArray.from_arrays(self.vectors.ravel(), self.vectors.shape[1])

    def keys(self) -> list[pa.Array]:
        return [column for name, column in self.labels.items() if name not in ("name", "trained")]

    def batch(self) -> pa.RecordBatch:
        """As a Parquet file has it."""
        (key, names), *flags = self.labels.items()
        return pa.record_batch({key: names, "embedding": self.embedding(), **dict(flags)})


def id_marks(ids: Sequence[str]) -> dict[bytes, bytes] | None:
    """A table's metadata, by which a FIT knows which model these vectors are from."""
    return {_IDS: " ".join(ids).encode()} if ids else None


def marked_ids(schema: pa.Schema) -> list[str]:
    return (schema.metadata or {}).get(_IDS, b"").decode(errors="replace").split()


def write_vectors(
    to: Path,
    blocks: Iterator[Block],
    shape: tuple[int, int],
    untrained: Iterator[pa.RecordBatch] | None,
    progress: Progress,
    shared_names: bool = False,
    ids: Sequence[str] = (),
) -> list[Path]:
    """Write at least one block, whole or not at all. The last of the files marks the untrained.

    `untrained` has the labels of those nodes, if there are any. With `shared_names` an id alone
    tells its node, so word2vec's words need no type. Parquet keeps the `ids` of their model.
    """
    suffix = check_suffix(to, VECTOR_SUFFIXES)
    is_piped = isinstance(to, StandardOutput)
    if is_piped and untrained is not None and suffix in _NO_ROOM_FOR_FLAG:
        progress.warn("untrained nodes are not marked in this format: give --to-format jsonl")
        untrained = None
    files, stale = ([to], []) if is_piped else _files(to, suffix, untrained is not None)
    with replace_files(files, stale) as drafts:
        if suffix in (".parquet", *JSON_SUFFIXES):
            write_draft(
                drafts[0],
                to,
                (each.batch().replace_schema_metadata(id_marks(ids)) for each in blocks),
                progress,
            )
        elif suffix == ".tsv":
            titled = "type" in (first := next(blocks)).labels or is_piped
            rows = map(_with_titles if titled else _without_flag, chain([first], blocks))
            write_draft(drafts[0], to, rows, progress, header=titled)
        elif suffix == ".npy":
            write_draft(drafts[1], files[1], _write_npy(drafts[0], blocks, *shape), progress)
        elif escaped := _write_word2vec(drafts[0], blocks, *shape, shared_names):
            progress.warn(f"{escaped} name(s) in {to} have %20 for a space, or %25 for a %")
        if untrained is not None and suffix in _NO_ROOM_FOR_FLAG:
            write_draft(drafts[1], files[1], untrained, progress)
    return files


def _files(to: Path, suffix: str, untrained: bool) -> tuple[list[Path], list[Path]]:
    """The files to write, and those of an earlier export that would be wrong beside them."""
    if suffix == ".npy":
        return [to, to.with_suffix(".names.tsv")], []
    if suffix not in _NO_ROOM_FOR_FLAG:
        return [to], []
    flags = to.with_suffix(".untrained.tsv")
    is_ours = flags.is_file() and _lists_untrained(flags)
    if untrained:
        if flags.is_file() and not is_ours:
            raise InputError(f"{flags} is not gemb's, and would be replaced: give another --to")
        return [to, flags], []
    clear_drafts(flags)
    return [to], [flags] if is_ours else []


def _lists_untrained(path: Path) -> bool:
    with path.open("rb") as stream:
        return bool(re.fullmatch(rb"node\t(\w+\t)*trained\n", stream.readline(100)))


def _without_flag(block: Block) -> pa.RecordBatch:
    columns = [*block.keys(), block.embedding()]
    return pa.record_batch(columns, [str(place) for place in range(len(columns))])


def _with_titles(block: Block) -> pa.RecordBatch:
    """Only a header can tell a readable name like 1984 from a value."""
    labels = {title: column for title, column in block.labels.items() if title != "trained"}
    values = {f"embedding_{at}": column for at, column in enumerate(block.vectors.T.copy())}
    return pa.record_batch(labels | values)


def _write_npy(
    draft: Path, blocks: Iterator[Block], rows: int, dim: int
) -> Iterator[pa.RecordBatch]:
    """Yields the labels of the rows as it writes them."""
    with draft.open("wb") as stream:
        stream.write(header_bytes((rows, dim), np.float32))
        for block in blocks:
            stream.write(as_bytes(np.ascontiguousarray(block.vectors, np.float32)))
            yield pa.record_batch(block.labels)


def _write_word2vec(
    draft: Path, blocks: Iterator[Block], rows: int, dim: int, shared_names: bool
) -> int:
    """A space ends a word here, so it is written %20, and a % that would read so, %25."""
    escaped = 0
    with draft.open("wb") as stream:
        stream.write(f"{rows} {dim}\n".encode())
        for block in blocks:
            names, *node_type = block.keys()
            names = names if shared_names else join_fields([*node_type, names], ":")
            words = pc.replace_substring_regex(names, "%(2[05])", r"%25\1")
            words = pc.replace_substring(words, " ", "%20")
            escaped += pc.not_equal(words, names).true_count
            write_lines(stream, join_fields([words, block.embedding()], " "))
    return escaped
