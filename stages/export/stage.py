"""`gemb export`: a model's vectors as Parquet, NPY, TSV or word2vec text."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.graph.layout import SIDE_NAMES
from stages.core.graph.model import Model
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Progress, Summary
from stages.core.runtime.options import Options
from stages.core.storage.npy import NpyWriter
from stages.core.storage.store import replace_file
from stages.core.tables.output import check_suffix, join_fields, write_lines, write_table

_BLOCK_BYTES = 4 << 20
# Vectors swell this much as text, in the few copies that joining it takes.
_TEXT_SWELL = 16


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
    files = [to]
    if suffix == ".parquet":
        batches = (_with_embedding(block) for block in blocks)
        write_table(to, batches, progress)
    elif suffix == ".tsv":
        fields = ([*block.keys(), block.embedding()] for block in blocks)
        batches = (pa.record_batch(each, list(map(str, range(len(each))))) for each in fields)
        write_table(to, batches, progress, header=False)
    elif suffix == ".npy":
        files.append(to.with_suffix(".names.tsv"))
        _write_npy(to, files[1], blocks, (rows, dim), progress)
    else:
        _write_word2vec(to, blocks, (rows, dim), progress)

    summary: Summary = {"rows": rows, "dim": dim}
    if not options.relations:
        untrained = summary["untrained_nodes"] = model.artifact.meta["untrained_nodes"]
        if untrained and suffix in (".tsv", ".vec"):
            # These formats have no room for the flag.
            files.append(to.with_suffix(".untrained.tsv"))
            write_table(files[1], _untrained(model), progress)
        if untrained:
            progress.warn(f"{untrained} node(s) had no training edge: {files[-1]} marks them")
    return job.result({**summary, "files": list(map(str, files))})


def _labels(model: Model, side: int, first: int, names: pa.Array) -> dict[str, pa.Array]:
    labels = {"node": names}
    if model.layout.bipartite:
        labels["side"] = pa.repeat(SIDE_NAMES[side], len(names))
    return {**labels, "trained": pa.array(model.degrees(first, first + len(names)) > 0)}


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


def _write_npy(
    to: Path, names: Path, blocks: Iterator[_Block], shape: tuple[int, int], progress: Progress
) -> None:
    with replace_file(to) as draft, NpyWriter(draft, shape, np.float32) as out:

        def labels() -> Iterator[pa.RecordBatch]:
            for block in blocks:
                out.append(block.vectors)
                yield pa.record_batch(block.labels)

        write_table(names, labels(), progress)


def _write_word2vec(
    to: Path, blocks: Iterator[_Block], shape: tuple[int, int], progress: Progress
) -> None:
    """A space ends a word here, so it is written %20, and a % that would read so, %25."""
    escaped = 0
    with replace_file(to) as draft, draft.open("wb") as stream:
        stream.write(f"{shape[0]} {shape[1]}\n".encode())
        for block in blocks:
            names, *side = block.keys()
            words = pc.replace_substring_regex(names, "%(2[05])", r"%25\1")
            words = pc.replace_substring(words, " ", "%20")
            escaped += pc.not_equal(words, names).true_count
            words = join_fields([*side, words], ":")
            write_lines(stream, join_fields([words, block.embedding()], " "))
    if escaped:
        progress.warn(f"{escaped} name(s) in {to} have %20 for a space, or %25 for a %")
