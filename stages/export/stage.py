"""`gemb export`: a model's vectors for other tools, or a graph's edges as a table."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.locations import StandardOutput
from stages.core.runtime.memory import block_rows
from stages.core.runtime.options import refuse
from stages.core.runtime.threads import open_team
from stages.core.storage.artifact import Artifact, is_artifact
from stages.core.tables.output import check_suffix, write_table
from stages.core.tables.vectors import VECTOR_SUFFIXES, Block, write_vectors
from stages.export.edges import edge_batches
from stages.export.options import ExportOptions


def export(path: Path, to: Path, options: ExportOptions, job: Job) -> Summary:
    """`path` is a MODEL, or a GRAPH."""
    if options.split or (is_artifact(path) and Artifact.open(path).kind == "graph"):
        return _export_edges(Graph.open(path), to, options, job)
    return _export_vectors(path, to, options, job)


def _export_edges(graph: Graph, to: Path, options: ExportOptions, job: Job) -> Summary:
    if not options.split:
        raise InputError(
            f"{graph.path} is a graph: give --split train, valid or test for its edges or, for "
            "vectors, give the --out of `gemb train-embeddings`"
        )
    refuse("a GRAPH", relations=options.relations, reverse=options.reverse)
    with open_team(job.threads):
        rows = write_table(to, edge_batches(graph, options.split, job), job.progress)
    if not rows:
        job.progress.warn(
            f"{graph.path} has no {options.split} edges: give `gemb partition` --holdout or "
            f"--{options.split}"
        )
    return job.result({"split": options.split, "rows": rows, "files": [str(to)]})


def _export_vectors(model_path: Path, to: Path, options: ExportOptions, job: Job) -> Summary:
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
        files = write_vectors(
            to, blocks, (rows, dim), marks, progress, model.types.shared_names, model.vector_ids[1:]
        )

    summary: Summary = {"rows": rows, "dim": dim}
    if not options.relations:
        summary["untrained_nodes"] = untrained
    if untrained and not isinstance(to, StandardOutput):
        progress.note(f"{untrained} node(s) have learned from no edge: {files[-1]} marks them")
    return job.result({**summary, "files": list(map(str, files))})


def _labels(model: Model) -> Iterator[tuple[int, dict[str, pa.Array]]]:
    """Yield each block's first node, and the columns that describe its nodes."""
    readable = model.names.batches("name") if model.names.has_readable else None
    for node_type, first, names in model.names.batches():
        labels = {"node": names, **model.types.columns(np.full(len(names), node_type))}
        if readable:
            labels["name"] = next(readable)[2]
        labels["trained"] = pa.array(model.trained(np.arange(first, first + len(names))))
        yield first, labels


def _node_blocks(model: Model, job: Job) -> Iterator[Block]:
    rows = block_rows(4 * model.dim, job.memory)
    for start, labels in _labels(model):
        for first, vectors in model.blocks(start, start + len(labels["node"]), rows):
            own = {title: each.slice(first - start, len(vectors)) for title, each in labels.items()}
            yield Block(own, model.without_noise(np.arange(first, first + len(vectors)), vectors))
            job.progress.advance("exporting", first + len(vectors), model.layout.nodes, "nodes")


def _relation_blocks(model: Model, options: ExportOptions) -> Iterator[Block]:
    first = model.reverse_offset if options.reverse else 0
    vectors = model.relation_vectors[first : first + model.relation_count]
    yield Block({"relation": model.relation_names}, vectors)


def _untrained(model: Model) -> Iterator[pa.RecordBatch]:
    for _, labels in _labels(model):
        yield pa.record_batch(labels).filter(pc.invert(labels["trained"]))
