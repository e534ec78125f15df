"""`gemb export`: a model's vectors as Parquet, NPY, TSV or word2vec text."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.graph.model import Model
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.options import Options
from stages.core.runtime.threads import open_team
from stages.core.storage.drafts import clear_drafts, replace_files
from stages.core.storage.npy import as_bytes, header_bytes
from stages.core.tables.output import check_suffix, join_fields, write_draft, write_lines

_BLOCK_BYTES = 4 << 20
# Vectors swell this much as text, in the few copies that joining it takes.
_TEXT_SWELL = 16
# These formats list the untrained nodes in a second file.
_NO_ROOM_FOR_FLAG = (".tsv", ".vec")


@dataclass(frozen=True)
class ExportOptions(Options):
    relations: bool = False
    reverse: bool = False


class _Block(NamedTuple):
    """`labels` holds the name first, and then `side` and `trained` where they apply."""

    labels: dict[str, pa.Array]
    vectors: np.ndarray

    def embedding(self) -> pa.Array:
        return pa.FixedSizeListArray.from_arrays(self.vectors.ravel(), self.vectors.shape[1])

    def keys(self) -> list[pa.Array]:
        return [column for name, column in self.labels.items() if name != "trained"]


def export(model_path: Path, to: Path, options: ExportOptions, job: Job) -> Summary:
    suffix = check_suffix(to, (".parquet", ".npy", ".tsv", ".vec"))
    model, progress = Model.open(model_path), job.progress
    if options.reverse and not options.relations:
        raise InputError("--reverse chooses among the relations' vectors: add --relations")
    if options.relations and not model.relation_vectors.shape[1]:
        raise InputError(f"{model_path} is a {model.name} model, which has no relation vectors")
    if model.undirected:
        progress.no_effect("on an undirected model", reverse=options.reverse)
    rows, dim = model.layout.nodes, model.dim
    if options.relations:
        rows, dim = model.relation_count, model.relation_vectors.shape[1]
    blocks = _relation_blocks(model, options) if options.relations else _node_blocks(model, job)
    untrained = 0 if options.relations else model.artifact.meta["untrained_nodes"]
    files, stale = _files(to, suffix, untrained)
    with open_team(job.threads), replace_files(files, stale) as drafts:
        if suffix == ".parquet":
            write_draft(drafts[0], to, map(_with_embedding, blocks), progress)
        elif suffix == ".tsv":
            write_draft(drafts[0], to, map(_without_flag, blocks), progress, header=False)
        elif suffix == ".npy":
            write_draft(drafts[1], files[1], _write_npy(drafts[0], blocks, rows, dim), progress)
        elif escaped := _write_word2vec(drafts[0], blocks, rows, dim):
            progress.warn(f"{escaped} name(s) in {to} have %20 for a space, or %25 for a %")
        if untrained and suffix in _NO_ROOM_FOR_FLAG:
            write_draft(drafts[1], files[1], _untrained(model), progress)

    summary: Summary = {"rows": rows, "dim": dim}
    if not options.relations:
        summary["untrained_nodes"] = untrained
    if untrained:
        progress.warn(f"{untrained} node(s) have learned from no edge: {files[-1]} marks them")
    return job.result({**summary, "files": list(map(str, files))})


def _files(to: Path, suffix: str, untrained: int) -> tuple[list[Path], list[Path]]:
    """The files to write, and those of an earlier export that would be wrong beside them."""
    if suffix == ".npy":
        return [to, to.with_suffix(".names.tsv")], []
    if suffix not in _NO_ROOM_FOR_FLAG:
        return [to], []
    flags = to.with_suffix(".untrained.tsv")
    if untrained:
        return [to, flags], []
    clear_drafts(flags)
    return [to], [flags] if flags.is_file() else []


def _labels(model: Model, side: int, first: int, names: pa.Array) -> dict[str, pa.Array]:
    labels = {"node": names}
    if column := model.types.column:
        labels[column] = pa.repeat(model.types.names[side], len(names))
    return {**labels, "trained": pa.array(model.trained(np.arange(first, first + len(names))))}


def _node_blocks(model: Model, job: Job) -> Iterator[_Block]:
    most_bytes = min(_BLOCK_BYTES, job.memory // _TEXT_SWELL)
    for side, first, names, vectors in model.named_blocks(most_bytes):
        yield _Block(_labels(model, side, first, names), vectors)
        job.progress.advance("exporting", first + len(vectors), model.layout.nodes, "nodes")


def _relation_blocks(model: Model, options: ExportOptions) -> Iterator[_Block]:
    first = model.reverse_offset if options.reverse else 0
    vectors = model.relation_vectors[first : first + model.relation_count]
    yield _Block({"relation": model.relation_names}, vectors)


def _untrained(model: Model) -> Iterator[pa.RecordBatch]:
    for batch in model.names.batches():
        labels = _labels(model, *batch)
        yield pa.record_batch(labels).filter(pc.invert(labels["trained"]))


def _with_embedding(block: _Block) -> pa.RecordBatch:
    (key, names), *flags = block.labels.items()
    return pa.record_batch({key: names, "embedding": block.embedding(), **dict(flags)})


def _without_flag(block: _Block) -> pa.RecordBatch:
    columns = [*block.keys(), block.embedding()]
    return pa.record_batch(columns, [str(place) for place in range(len(columns))])


def _write_npy(
    draft: Path, blocks: Iterator[_Block], rows: int, dim: int
) -> Iterator[pa.RecordBatch]:
    """Yields the labels of the rows as it writes them."""
    with draft.open("wb") as stream:
        stream.write(header_bytes((rows, dim), np.float32))
        for block in blocks:
            stream.write(as_bytes(np.ascontiguousarray(block.vectors, np.float32)))
            yield pa.record_batch(block.labels)


def _write_word2vec(draft: Path, blocks: Iterator[_Block], rows: int, dim: int) -> int:
    """A space ends a word here, so it is written %20, and a % that would read so, %25."""
    escaped = 0
    with draft.open("wb") as stream:
        stream.write(f"{rows} {dim}\n".encode())
        for block in blocks:
            names, *side = block.keys()
            words = pc.replace_substring_regex(names, "%(2[05])", r"%25\1")
            words = pc.replace_substring(words, " ", "%20")
            escaped += pc.not_equal(words, names).true_count
            words = join_fields([*side, words], ":")
            write_lines(stream, join_fields([words, block.embedding()], " "))
    return escaped
