"""A table model: decide where to start, put the parts together, and train."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.origin import origin_of
from stages.core.graph.stored_features import has_features
from stages.core.planning.order import read_order
from stages.core.planning.rounds import check_partitions
from stages.core.planning.schedule import make_schedule
from stages.core.runtime.clock import Clock
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Progress, Stop, Summary
from stages.core.runtime.message import Message
from stages.core.runtime.mpi.group import ALONE, Launch, ProcessGroup
from stages.core.runtime.units import format_size
from stages.core.scores import validation
from stages.core.storage.artifact import Artifact
from stages.core.storage.fields import Identity
from stages.core.storage.store import Output, open_output
from stages.families.common import hardware
from stages.families.common.earlier_run import IDLE_OPTIONS, EarlierRun
from stages.families.table.adaptive_n3 import probe_size
from stages.families.table.defaults import resolve
from stages.families.table.hubs import Hubs
from stages.families.table.options import ALL_NEGATIVES, TableOptions
from stages.families.table.ranks import joining
from stages.families.table.ranks.checkpoints import SharedCheckpoints
from stages.families.table.resumed_settings import carried_over
from stages.families.table.run import Run
from stages.families.table.settings import Settings
from stages.families.table.state.checkpoints import Checkpoints, check_disk_space
from stages.families.table.state.hub_files import gather_hubs
from stages.families.table.warm_start import WarmStart

# CoDEx-S lost 0.02 of MRR with 127 nodes on each rank, and nothing with 508.
_MANY_RANKS, _FEW_NODES = 8, 500


def train(
    graph_path: Path | None,
    out: Path,
    options: TableOptions,
    job: Job,
    group: ProcessGroup | Launch = ALONE,
) -> Summary:
    if not graph_path:
        raise InputError("give a GRAPH or, for --model sage, --batches")
    if isinstance(group, Launch):
        return _lead(graph_path, out, options, job, group)
    with joining.naming_the_rank(group):
        return (_lead if group.leads else _follow)(graph_path, out, options, job, group)


def _lead(
    graph_path: Path, out: Path, options: TableOptions, job: Job, group: ProcessGroup | Launch
) -> Summary:
    started = time.monotonic()
    if options.freeze and not options.init:
        raise InputError("--freeze keeps the rows of --init as they are: give --init, or drop it")
    graph = Graph.open(graph_path)
    inputs = {"graph": graph.artifact.fingerprint}
    order = states = None
    if options.order:
        order, states = read_order(options.order, graph, group.size)
        inputs["order"] = order.fingerprint
    warm = WarmStart(options.init, graph) if options.init else None
    if warm:
        inputs["init"] = warm.fingerprint
        if warm.fingerprint is None and isinstance(group, Launch):
            raise InputError("--workers cannot pass a pipe on: put --init in a file")
    if options.validate or options.patience:
        validation.check_metric(options.metric or "mrr", graph)
        if warm:
            warm.check_unseen("valid")
    identity = Identity.of(options, IDLE_OPTIONS, memory=job.memory_flag)
    _warn_of_idle_flags(options, graph, job.progress)
    with open_output(out, "model", identity, inputs, job) as output:
        earlier_run = _earlier_run(output, graph, order, options)
        if stored := earlier_run.reuse():
            return stored
        check_partitions(graph.path, graph.layout.partitions, group.size, job.progress)
        if isinstance(group, ProcessGroup):
            if group.size > 1:
                joining.check_code(group)
                job = joining.compare_commands(graph, options, job, group)
            run = _begin(graph, order, states, warm, earlier_run, options, job, group)
            clock = Clock(job, started - run.record.clock_seconds, options.max_time)
            group.broadcast(Message({"elapsed": clock.elapsed}))
            return run.finish(clock)
    # The lock is free again, for the new rank 0.
    return group.start()


def _earlier_run(
    output: Output, graph: Graph, order: Artifact | None, options: TableOptions
) -> EarlierRun:
    chosen = ["graph"] if graph.artifact.manifest["options"]["partitions"] else []
    asked = order.manifest["options"] if order else {}
    if asked.get("buffer") or asked.get("seed") or asked.get("strategy", "best") != "best":
        chosen.append("order")
    # Under `--patience` the metric decides where the run ends.
    watching = ("validate",) if options.patience else ("validate", "metric")
    wanted = watching if options.validate and not options.patience else ()
    return EarlierRun(output, graph, tuple(chosen), watching, wanted)


def _follow(
    graph_path: Path, out: Path, options: TableOptions, job: Job, group: ProcessGroup
) -> Summary:
    """A rank other than 0 decides nothing, and takes no lock."""
    joining.check_code(group)
    graph = Graph.open(graph_path)
    job = joining.compare_commands(graph, options, job, group)
    settings, record, states = joining.Start.receive(group)
    hardware.choose_device(settings.device, job.progress, group.local_rank)
    output = Output(out, "model", Identity({}), {}, job)
    checkpoints = SharedCheckpoints(output, graph, settings, None, group)
    checkpoints.share_files()
    hubs = Hubs.of(graph, settings)
    run = Run(graph, states, hubs, checkpoints, record, None, options, settings, job, group)
    started = time.monotonic() - group.receive(0).fields["elapsed"]
    # Only rank 0 acts on a request to stop.
    return run.finish(Clock(replace(job, stop=Stop()), started, options.max_time))


def _begin(
    graph: Graph,
    order: Artifact | None,
    states: np.ndarray | None,
    warm: WarmStart | None,
    earlier_run: EarlierRun,
    options: TableOptions,
    job: Job,
    group: ProcessGroup,
) -> Run:
    """Set up a run that starts from a checkpoint, a shorter run, `--init` or noise."""
    output, buffer = earlier_run.output, None if states is None else states.shape[1]
    fixed, inherited = (warm.fixed, warm.usual) if warm else ({}, {})
    settings = resolve(
        options, graph, job, buffer, fixed, inherited, group.size, group.on_this_host
    )
    if settings.negatives == ALL_NEGATIVES:
        job.progress.no_effect(
            "when all nodes are negatives", degree_fraction=options.degree_fraction
        )
    share = graph.layout.nodes // group.size
    if group.size >= _MANY_RANKS and settings.score.has_relations and share < _FEW_NODES:
        job.progress.warn(
            f"each of the {group.size} ranks holds only {share} nodes to draw negatives from, "
            "which costs accuracy: train so small a graph on fewer ranks"
        )
    if warm:
        warm.check(settings)
    earlier, record = earlier_run.resume(settings.epochs)
    if earlier:
        settings = carried_over(earlier, settings, record, graph, order, job)
    # Edges that a model has trained on would tell nothing of unseen ones.
    elif options.n3 is None and settings.adapts_n3 and not warm:
        record.probe_edges = probe_size(graph, settings)
        record.n3 = settings.n3
    if states is None:
        states = make_schedule("best", settings.plan(graph).share, settings.buffer)
    _announce(graph, settings, len(states), job)
    # A checkpoint stays until the next is whole. One that is there already has its room.
    copies = (3 if options.patience else 2) - bool(earlier and not earlier.is_finished)
    check_disk_space(output, graph, settings, copies)

    if group.size > 1:
        joining.Start(settings, record, states).send(group)
        checkpoints: Checkpoints = SharedCheckpoints(output, graph, settings, earlier, group)
    else:
        checkpoints = Checkpoints(output, graph, settings, earlier)
    kept = warm if options.freeze or not settings.epochs else None
    checkpoints.writer.more = {
        "graph": origin_of(graph, output.path, earlier),
        "keeps_vectors_of": kept.vector_ids if kept else [],
    }
    if earlier:
        checkpoints.recut(earlier)
    elif warm:
        record.init = warm.write(
            checkpoints.files, settings, options.freeze, output, job.memory // 4
        )
    hubs = Hubs.of(graph, settings)
    if record.epoch < settings.epochs:
        gather_hubs(checkpoints.files, hubs, settings.accumulators)
    checkpoints.share_files()
    return Run(graph, states, hubs, checkpoints, record, warm, options, settings, job, group)


def _warn_of_idle_flags(options: TableOptions, graph: Graph, progress: Progress) -> None:
    if has_features(graph):
        progress.warn(
            f"the features of {graph.path} are not used: see `gemb label` and --model sage"
        )
    if graph.relation_count == 1:
        progress.no_effect("with one relation", relation_weight=options.relation_weight or None)


def _announce(graph: Graph, settings: Settings, states: int, job: Job) -> None:
    plan, note = settings.plan(graph), job.progress.note
    negatives = "all" if settings.negatives == ALL_NEGATIVES else settings.negatives
    note(
        f"{settings.model}, dim {settings.dim}, {settings.epochs} epochs, {negatives} negatives, "
        f"batches of {settings.batch_size}, {settings.precision} on {settings.device}"
    )
    ranks, traffic = "", f"{format_size(plan.bytes_moved(plan.swaps(states)))} swapped"
    if plan.workers > 1:
        ranks = f"{plan.workers} ranks of {job.threads} thread(s), each with "
        traffic += f" and {format_size(plan.bytes_sent)} sent"
    hubs = f" and {plan.hubs} hubs" if plan.hubs else ""
    note(
        f"plan: {ranks}{plan.buffer} of {graph.layout.partitions} partition(s){hubs} in "
        f"{format_size(plan.memory)} of memory, {format_size(plan.table_bytes)} on disk, "
        f"{traffic} an epoch"
    )
