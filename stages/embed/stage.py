"""`gemb embed`: vectors, or a network's classes, for nodes that a model has not seen."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from stages.core.features import FeatureFiles
from stages.core.graph.edge_files import EdgeFlags
from stages.core.graph.graph import Graph, Vocabulary
from stages.core.graph.model import Model
from stages.core.graph.origin import own_graph
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.memory import block_rows
from stages.core.storage.drafts import check_not_input
from stages.core.storage.spill import Scratch
from stages.core.tables.output import TABLE_SUFFIXES, check_suffix, write_table
from stages.core.tables.predictions import predictions
from stages.core.tables.times import Clock
from stages.core.tables.vectors import VECTOR_SUFFIXES, Block, write_vectors
from stages.embed.options import EmbedOptions
from stages.families.common.new_nodes.edges import NewEdges, read_edges, split_flag
from stages.families.common.new_nodes.embedded import Embedded
from stages.families.common.new_nodes.embedder import Embedder
from stages.families.common.new_nodes.joined import join
from stages.families.registry import family_of


def embed(model_path: Path, to: Path, options: EmbedOptions, job: Job) -> Summary:
    model = Model.open(model_path)
    options = _settled(options, model)
    suffix = check_suffix(to, TABLE_SUFFIXES if options.classes else VECTOR_SUFFIXES)
    inputs = [*options.features, *(split_flag(each)[1] for each in options.edges)]
    for path in (to, to.with_suffix(".names.tsv"), to.with_suffix(".untrained.tsv")):
        check_not_input(path, *inputs)
    graph = Graph.open(options.graph) if options.graph and model.is_network else None
    with _embedded(Embedder(model), graph, options, job) as nodes:
        rows, count = _block_rows(model, job), len(nodes.trained)
        untrained = count - int(nodes.trained.sum())
        if options.classes:
            with_lists = suffix == ".parquet"
            batches = (_classes(model, block, with_lists) for block in nodes.blocks(rows))
            write_table(to, batches, job.progress)
            files, more = [to], {"classes": model.artifact.meta["classes"]}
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
    options = _settled(options, model)
    with _embedded(embedder, graph, options, job) as nodes:
        return pa.Table.from_batches(
            _classes(model, block, with_lists=True) if options.classes else block.batch()
            for block in nodes.blocks(_block_rows(model, job))
        )


def _settled(options: EmbedOptions, model: Model) -> EmbedOptions:
    """The vectors of `gemb label` are only its scores, so it always gives labels."""
    return replace(options, classes=True) if model.is_labeller else options


@contextmanager
def _embedded(
    embedder: Embedder, graph: Graph | None, options: EmbedOptions, job: Job
) -> Iterator[Embedded]:
    model = embedder.model
    if options.classes and not model.target:
        raise InputError(
            f"{model.path} was not trained on labels: drop --classes, and give the vectors to "
            "`gemb predict FIT --data`"
        )
    if not (family := family_of(model.name)).apply_network:
        yield _checked(_fitted(embedder, options, job), job)
        return
    if not options.edges and not options.graph:
        raise InputError("give --graph GRAPH, or --edges FILE with --features FILE, or all three")
    if model.is_labeller and not graph:
        graph = own_graph(model, "for the neighbours of the new nodes")
    if not (width := family.feature_width(model)):
        job.progress.no_effect("on a model that has none", features=options.features or None)
    edges = _edges(graph or model, options, job) if options.edges else None
    with closing(Scratch(job.temp_dir or Path(tempfile.gettempdir()))) as scratch:
        features = FeatureFiles(options.features, options.feature_columns, options.text)
        joined = join(model, width, graph, edges, features, job)
        yield _checked(joined.embedded(*family.apply_network(joined, scratch, job), job), job)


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
    return block_rows(4 * max(model.dim, model.target.width if model.target else 0), job.memory)


def _classes(model: Model, block: Block, with_lists: bool) -> pa.RecordBatch:
    """The columns of `gemb predict --classes`, and `trained`."""
    target = model.target
    assert target
    outputs, classes = target.outputs(model.scores(block.vectors)), pa.array(target.classes, "str")
    batch = predictions(dict(block.labels), outputs, target.kind, classes, with_lists)
    return batch.select([*(name for name in batch.schema.names if name != "trained"), "trained"])
