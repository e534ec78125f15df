"""A table model: decide where to start, put the parts together, and train."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.graph.order import read_order
from stages.core.graph.schedule import make_schedule
from stages.core.runtime.clock import Clock
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Progress, Summary
from stages.core.runtime.threads import open_team
from stages.core.runtime.units import format_duration, format_size
from stages.core.scores import validation
from stages.core.storage.artifact import Artifact
from stages.core.storage.fields import Identity
from stages.core.storage.store import open_output
from stages.train_embeddings.record import Record, where_to_start
from stages.train_embeddings.table.defaults import resolve
from stages.train_embeddings.table.engines import make_engine
from stages.train_embeddings.table.epoch_plan import EpochPlan
from stages.train_embeddings.table.options import ALL_NEGATIVES, STORED_OPTIONS, TableOptions
from stages.train_embeddings.table.settings import Settings
from stages.train_embeddings.table.state.buffer import Buffer
from stages.train_embeddings.table.state.checkpoints import Checkpoints, check_disk_space
from stages.train_embeddings.table.trainer import Trainer
from stages.train_embeddings.table.warm_start import WarmStart

# For the plan's rough forecast alone: what one AVX2 core sustains.
_FLOPS_PER_THREAD = 5e10


def train(graph_path: Path | None, out: Path, options: TableOptions, job: Job) -> Summary:
    started = time.monotonic()
    if not graph_path:
        raise InputError("give a GRAPH or, for --model sage, --batches")
    if options.freeze and not options.init:
        raise InputError("--freeze keeps the rows of --init as they are: give --init, or drop it")
    graph = Graph.open(graph_path)
    inputs = {"graph": graph.artifact.fingerprint}
    states = None
    if options.order:
        order, states = read_order(options.order, graph)
        inputs["order"] = order.fingerprint
    warm = WarmStart(options.init, graph) if options.init else None
    if warm:
        inputs["init"] = warm.fingerprint
    identity = Identity.of(options, STORED_OPTIONS, memory=job.memory_flag)
    _warn_of_idle_flags(options, graph, job.progress)
    with open_output(out, "model", identity, inputs, job) as output:
        if stored := output.reuse():
            return stored
        buffer = None if states is None else states.shape[1]
        settings = resolve(options, graph, job, buffer, warm.inherited if warm else {})
        if settings.negatives == ALL_NEGATIVES:
            job.progress.no_effect(
                "when all nodes are negatives", degree_fraction=options.degree_fraction
            )
        if warm:
            warm.check(settings)
        earlier, record = where_to_start(output, settings.epochs, job.progress)
        settings = _carried_over(earlier, settings) if earlier else settings
        if states is None:
            states = make_schedule("best", graph.layout.partitions, settings.buffer)
        _announce(graph, settings, record, len(states) - 1, job)
        copies = (3 if options.patience else 2) - bool(earlier)
        check_disk_space(output, graph, settings, copies)

        checkpoints = Checkpoints(output, graph, settings, earlier)
        if warm and not earlier:
            record.init = warm.write(
                checkpoints.files, settings, options.freeze, output.scratch, job.memory // 4
            )
        clock = Clock(job, started - record.clock_seconds, options.max_time)
        # From here a signal waits for a checkpoint, or for the last commit.
        with job.stop.deferred():
            ended_by = _train(graph, states, checkpoints, record, options, settings, job, clock)
            summary = _summarise(graph, settings, record, ended_by, len(states) - 1, options)
            return checkpoints.finish(record, summary, use_best=ended_by != "max_time")


def _warn_of_idle_flags(options: TableOptions, graph: Graph, progress: Progress) -> None:
    if "features" in graph.artifact.files:
        progress.warn(f"the features of {graph.path} are not used: only --model sage reads them")
    if graph.relation_count == 1:
        progress.no_effect("with one relation", relation_weight=options.relation_weight or None)


def _carried_over(earlier: Artifact, settings: Settings) -> Settings:
    """A run keeps its first defaults, but may be longer, or have moved to a host without a GPU."""
    stored = replace(Settings(**earlier.meta["settings"]), epochs=settings.epochs)
    if stored.device == settings.device:
        return stored
    return replace(stored, device=settings.device, precision=settings.precision)


def _announce(graph: Graph, settings: Settings, record: Record, swaps: int, job: Job) -> None:
    plan, note = settings.plan(graph), job.progress.note
    negatives = "all" if settings.negatives == ALL_NEGATIVES else settings.negatives
    note(
        f"{settings.model}, dim {settings.dim}, {settings.epochs} epochs, {negatives} negatives, "
        f"batches of {settings.batch_size}, {settings.precision} on {settings.device}"
    )
    edges = settings.epochs * graph.edge_count("train") - record.edges_done
    seconds = edges * settings.flops_per_edge(graph) / (_FLOPS_PER_THREAD * job.threads)
    note(
        f"plan: {plan.buffer} of {graph.layout.partitions} partition(s) in "
        f"{format_size(plan.memory)} of memory, {format_size(plan.table_bytes)} on disk, "
        f"{format_size(plan.bytes_moved(swaps))} swapped an epoch"
        + (f", roughly {format_duration(seconds)}" if settings.device == "cpu" else "")
    )


def _train(
    graph: Graph,
    states: np.ndarray,
    checkpoints: Checkpoints,
    record: Record,
    options: TableOptions,
    settings: Settings,
    job: Job,
    clock: Clock,
) -> str:
    if validates := bool(options.validate or options.patience):
        validation.check_metric("mrr", graph)
    with ExitStack() as stack:
        team = stack.enter_context(open_team(job.threads))
        disk, reader = (stack.enter_context(ThreadPoolExecutor(1)) for _ in range(2))
        buffer = Buffer(settings.plan(graph), graph, checkpoints.files, disk)
        relations = checkpoints.load_relations()
        engine = make_engine(settings, graph, buffer, relations, team)

        def validate(model: Model) -> float:
            return validation.validate(model, graph, "mrr", team, job.memory // 16)

        trainer = Trainer(
            patience=options.patience,
            settings=settings,
            graph=graph,
            plan=EpochPlan(states, *graph.buckets("train"), settings.piece_edges, settings.seed),
            buffer=buffer,
            engine=engine,
            checkpoints=checkpoints,
            record=record,
            reader=reader,
            validate=validate if validates else None,
            progress=job.progress,
            clock=clock,
        )
        return trainer.run()


def _summarise(
    graph: Graph,
    settings: Settings,
    record: Record,
    ended_by: str,
    swaps: int,
    options: TableOptions,
) -> Summary:
    summary = {
        **record.summary(ended_by),
        "bytes_moved": record.bytes_moved,
        "device": settings.device,
        "precision": settings.precision,
        "partitions": graph.layout.partitions,
        "buffer": settings.buffer,
        "swaps": swaps,
    }
    # A run that the clock ended has moved on since its last validation.
    if record.best_mrr is not None and ended_by != "max_time":
        last = record.history[-1]["valid_mrr"]
        summary["valid_mrr"] = record.best_mrr if options.patience else last
        summary["best_epoch"] = record.best_epoch
    if record.init:
        summary["init"] = record.init
    return summary
