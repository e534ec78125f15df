"""`gemb order`: choose the buffer, and the schedule of its swaps."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stages.core.graph.budget import default_dim, plan_buffer
from stages.core.graph.graph import Graph
from stages.core.graph.order import read_order
from stages.core.graph.schedule import STRATEGIES, lower_bound, make_schedule
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.options import MAX_DIM, MAX_SEED, Options, one_of, within
from stages.core.storage.drafts import replace_file
from stages.core.storage.fields import Identity
from stages.core.storage.store import Output, open_output


@dataclass(frozen=True)
class OrderOptions(Options):
    buffer: int | None = within(None, 1)
    dim: int | None = within(None, 1, MAX_DIM)
    strategy: str = one_of("best", STRATEGIES)
    seed: int = within(0, 0, MAX_SEED)


def order(
    graph_path: Path, out: Path, options: OrderOptions, job: Job, plot: Path | None = None
) -> Summary:
    graph = Graph.open(graph_path)
    if options.buffer == 1 and graph.layout.partitions > 1:
        raise InputError("an edge needs the partitions of both its ends: give --buffer 2 or more")
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot {plot}: end the name with .png, .svg or .pdf")
    if options.strategy != "best":
        job.progress.no_effect(f"with --strategy {options.strategy}", seed=options.seed or None)
    identity = Identity.of(options, "buffer dim strategy seed", memory=job.memory_flag)
    with open_output(out, "order", identity, {"graph": graph.artifact.fingerprint}, job) as output:
        summary = output.reuse() or _plan(graph, output, options, job)
        if plot:
            from stages.core.graph.plots import render, schedule_figure

            figure = schedule_figure(read_order(out, graph)[1], summary)
            with replace_file(plot) as draft:
                draft.write_bytes(render(figure, plot.suffix[1:].lower()))
        return summary


def _plan(graph: Graph, output: Output, options: OrderOptions, job: Job) -> Summary:
    layout = graph.layout
    dim = options.dim or graph.artifact.manifest["options"]["dim"] or default_dim(layout.nodes)
    plan = plan_buffer(layout, dim, job.memory, options.buffer)
    states = make_schedule(options.strategy, layout.partitions, plan.buffer, options.seed)
    summary = {
        "strategy": options.strategy,
        "partitions": layout.partitions,
        "buffer": plan.buffer,
        "swaps": len(states) - 1,
        "lower_bound": lower_bound(layout.partitions, plan.buffer),
        "bytes_per_epoch": plan.bytes_moved(len(states) - 1),
        "buffer_bytes": plan.memory,
        "dim": dim,
    }
    return output.commit(
        {"states": output.stage_array("states", states.astype(np.int32))}, {}, summary
    )
