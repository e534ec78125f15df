"""`gemb order`: choose the buffer and the schedule of its swaps, and plan the rounds of ranks."""

from pathlib import Path

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.planning.budget import default_dim, plan_for_graph
from stages.core.planning.order import read_order
from stages.core.planning.rounds import Rounds, check_partitions
from stages.core.planning.schedule import lower_bound, make_schedule
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.storage.drafts import replace_file
from stages.core.storage.fields import Identity
from stages.core.storage.store import Output, open_output
from stages.order.options import OrderOptions


def order(
    graph_path: Path, out: Path, options: OrderOptions, job: Job, plot: Path | None = None
) -> Summary:
    graph = Graph.open(graph_path)
    if options.buffer == 1 and graph.layout.partitions > 1:
        raise InputError("an edge needs the partitions of both its ends: give --buffer 2 or more")
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot {plot}: end the name with .png, .svg or .pdf")
    check_partitions(graph.path, graph.layout.partitions, options.workers, job.progress)
    identity = Identity.of(options, memory=job.memory_flag)
    with open_output(out, "order", identity, {"graph": graph.artifact.fingerprint}, job) as output:
        summary = output.reuse() or _plan(graph, output, options, job)
        if plot:
            from stages.core.planning.plots import render, rounds_figure, schedule_figure

            states = read_order(out, graph, options.workers)[1]
            if options.workers == 1:
                figure = schedule_figure(states, summary)
            else:
                figure = rounds_figure(
                    _rounds(graph, states, options).assign(0, options.seed), summary
                )
            with replace_file(plot) as draft:
                draft.write_bytes(render(figure, plot.suffix[1:].lower()))
        return summary


def _plan(graph: Graph, output: Output, options: OrderOptions, job: Job) -> Summary:
    layout = graph.layout
    dim = options.dim or graph.artifact.manifest["options"]["dim"] or default_dim(layout.nodes)
    plan = plan_for_graph(graph, dim, job.memory, options.buffer, options.workers)
    states = make_schedule(options.strategy, plan.share, plan.buffer, options.seed)
    swaps = plan.swaps(len(states))
    summary = {
        "strategy": options.strategy,
        "partitions": layout.partitions,
        "buffer": plan.buffer,
        "hubs": plan.hubs,
        "swaps": swaps,
        "lower_bound": plan.swaps(1 + lower_bound(plan.share, plan.buffer)),
        "bytes_per_epoch": plan.bytes_moved(swaps),
        "buffer_bytes": plan.memory,
        "dim": dim,
    }
    meta = {}
    if options.workers > 1:
        meta["workers"] = summary["workers"] = options.workers
        rounds = _rounds(graph, states, options)
        summary["rounds"] = 2 * options.workers - 1
        summary["bytes_sent"] = plan.bytes_sent
        summary["idle_share"] = rounds.idle_share(rounds.assign(0, options.seed))
    files = {"states": output.stage_array("states", states.astype(np.int32))}
    return output.commit(files, meta, summary)


def _rounds(graph: Graph, states: np.ndarray, options: OrderOptions) -> Rounds:
    return Rounds(graph.buckets("train")[1], options.workers, states)
