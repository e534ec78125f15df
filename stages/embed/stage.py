"""`gemb embed`: vectors, or a network's classes, for nodes that a model has not seen."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from stages.core.features import FeatureFiles
from stages.core.graph.edge_files import EdgeFlags
from stages.core.graph.graph import Graph, Vocabulary
from stages.core.graph.model import Model
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.memory import block_rows
from stages.core.storage.drafts import check_not_input
from stages.core.storage.spill import Scratch
from stages.core.tables.output import TABLE_SUFFIXES, check_suffix, write_table
from stages.core.tables.predictions import class_columns
from stages.core.tables.times import Clock
from stages.core.tables.vectors import VECTOR_SUFFIXES, Block, write_vectors
from stages.embed.options import EmbedOptions
from stages.families.common.new_nodes.edges import NewEdges, read_edges, split_flag
from stages.families.common.new_nodes.embedded import Embedded
from stages.families.common.new_nodes.embedder import Embedder
from stages.families.registry import family_of


def embed(model_path: Path, to: Path, options: EmbedOptions, job: Job) -> Summary:
    suffix = check_suffix(to, TABLE_SUFFIXES if options.classes else VECTOR_SUFFIXES)
    inputs = [*options.features, *(split_flag(each)[1] for each in options.edges)]
    for path in (to, to.with_suffix(".names.tsv"), to.with_suffix(".untrained.tsv")):
        check_not_input(path, *inputs)
    model = Model.open(model_path)
    graph = Graph.open(options.graph) if options.graph and model.is_network else None
    with _embedded(Embedder(model), graph, options, job) as nodes:
        rows, count = _block_rows(model, job), len(nodes.trained)
        untrained = count - int(nodes.trained.sum())
        if options.classes:
            with_lists = suffix == ".parquet"
            batches = (_classes(model, block, with_lists) for block in nodes.blocks(rows))
            write_table(to, batches, job.progress)
            files, more = [to], {"classes": model.classes}
        else:
            marks = nodes.untrained(rows) if untrained else None
            shape, shared_names = (count, model.dim), nodes.vocabulary.types.shared_names
            files = write_vectors(
                to,
                nodes.blocks(rows),
                shape,
                marks,
                job.progress,
                shared_names,
                model.vector_ids[1:],
            )
            more = {}
    summary = {"rows": count, "dim": model.dim, "untrained_nodes": untrained, **nodes.counts}
    return job.result({**summary, **more, "files": list(map(str, files))})


def embedded_table(
    embedder: Embedder, graph: Graph | None, options: EmbedOptions, job: Job
) -> pa.Table:
    """What `embed` would write to a Parquet file, for a model that stays loaded."""
    model = embedder.model
    with _embedded(embedder, graph, options, job) as nodes:
        return pa.Table.from_batches(
            _classes(model, block, with_lists=True) if options.classes else block.batch()
            for block in nodes.blocks(_block_rows(model, job))
        )


@contextmanager
def _embedded(
    embedder: Embedder, graph: Graph | None, options: EmbedOptions, job: Job
) -> Iterator[Embedded]:
    model = embedder.model
    if options.classes and not model.classes:
        raise InputError(
            f"{model.path} was not trained on labels: drop --classes, and give the vectors to "
            "`gemb predict FIT --data`"
        )
    if not (apply_network := family_of(model.name).apply_network):
        yield _checked(_fitted(embedder, options, job), job)
        return
    if not options.edges and not options.graph:
        raise InputError("give --graph GRAPH, or --edges FILE with --features FILE, or all three")
    edges = _edges(graph or model, options, job) if options.edges else None
    with closing(Scratch(job.temp_dir or Path(tempfile.gettempdir()))) as scratch:
        features = FeatureFiles(options.features, options.feature_columns, options.text)
        yield _checked(apply_network(model, graph, edges, features, scratch, job), job)


def _fitted(embedder: Embedder, options: EmbedOptions, job: Job) -> Embedded:
    model = embedder.model
    if not options.edges:
        raise InputError(f"a {model.name} model places new nodes by their edges: give --edges FILE")
    idle = {"features": options.features or None, "graph": options.graph}
    job.progress.no_effect(f"on a {model.name} model, which needs only --edges", **idle)
    edges = _edges(model, options, job, embedder.clock(options.time_format, job))
    new = embedder.embed(edges, job)
    known = int(np.count_nonzero(new.replaces >= 0))
    return Embedded(
        vocabulary=model,
        nodes=new.replaces[:known],
        names=new.names[known:],
        types=new.types[known:],
        trained=new.trained,
        vectors=new.vectors.__getitem__,
        counts={**edges.counts, "used_edges": new.used_edges},
    )


def _edges(
    vocabulary: Vocabulary, options: EmbedOptions, job: Job, clock: Clock | None = None
) -> NewEdges:
    flags = EdgeFlags(options.columns, options.text, relation=options.relation)
    edges = read_edges(vocabulary, options.edges, flags, job, options.min_weight, clock=clock)
    if options.relation is not None and edges.relations.index(options.relation).as_py() < 0:
        job.progress.no_effect("where the files tell their relations", relation=options.relation)
    return edges


def _checked(nodes: Embedded, job: Job) -> Embedded:
    if not len(nodes.trained):
        job.progress.warn("the edges name no new node: `gemb export` has the vectors of the others")
    return nodes


def _block_rows(model: Model, job: Job) -> int:
    return block_rows(4 * max(model.dim, len(model.classes)), job.memory)


def _classes(model: Model, block: Block, with_lists: bool) -> pa.RecordBatch:
    """The columns of `gemb predict --classes`, and `trained`."""
    probabilities, columns = np.exp(model.log_probabilities(block.vectors)), dict(block.labels)
    trained = columns.pop("trained")
    columns |= class_columns(probabilities, pa.array(model.classes), with_lists)
    return pa.record_batch({**columns, "trained": trained})
