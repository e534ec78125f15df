"""`gemb export`: a model's vectors as Parquet, NPY, TSV or word2vec text."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.graph.model import Model
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.options import Options
from stages.core.runtime.threads import open_team
from stages.core.tables.output import check_suffix
from stages.core.tables.vectors import VECTOR_SUFFIXES, Block, block_bytes, write_vectors


@dataclass(frozen=True)
class ExportOptions(Options):
    relations: bool = False
    reverse: bool = False


def export(model_path: Path, to: Path, options: ExportOptions, job: Job) -> Summary:
    check_suffix(to, VECTOR_SUFFIXES)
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
    with open_team(job.threads):
        marks = _untrained(model) if untrained else None
        files = write_vectors(to, blocks, (rows, dim), marks, progress)

    summary: Summary = {"rows": rows, "dim": dim}
    if not options.relations:
        summary["untrained_nodes"] = untrained
    if untrained:
        progress.warn(f"{untrained} node(s) have learned from no edge: {files[-1]} marks them")
    return job.result({**summary, "files": list(map(str, files))})


def _labels(model: Model, side: int, first: int, names: pa.Array) -> dict[str, pa.Array]:
    labels = {"node": names}
    if column := model.types.column:
        labels[column] = pa.repeat(model.types.names[side], len(names))
    return {**labels, "trained": pa.array(model.trained(np.arange(first, first + len(names))))}


def _node_blocks(model: Model, job: Job) -> Iterator[Block]:
    for side, first, names, vectors in model.named_blocks(block_bytes(job.memory)):
        yield Block(_labels(model, side, first, names), vectors)
        job.progress.advance("exporting", first + len(vectors), model.layout.nodes, "nodes")


def _relation_blocks(model: Model, options: ExportOptions) -> Iterator[Block]:
    first = model.reverse_offset if options.reverse else 0
    vectors = model.relation_vectors[first : first + model.relation_count]
    yield Block({"relation": model.relation_names}, vectors)


def _untrained(model: Model) -> Iterator[pa.RecordBatch]:
    for batch in model.names.batches():
        labels = _labels(model, *batch)
        yield pa.record_batch(labels).filter(pc.invert(labels["trained"]))
