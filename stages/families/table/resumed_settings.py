"""The settings of a run that goes on: its first ones, as far as this host allows."""

from dataclasses import replace

from stages.core.graph.graph import Graph
from stages.core.graph.layout import Layout
from stages.core.runtime.job import Job
from stages.core.storage.artifact import Artifact
from stages.families.common.record import Record
from stages.families.table.defaults import PIECE_EDGE_BYTES
from stages.families.table.settings import Settings


def carried_over(
    earlier: Artifact,
    fresh: Settings,
    record: Record,
    graph: Graph,
    order: Artifact | None,
    job: Job,
) -> Settings:
    """`fresh` is what a new run would get here. It gives the length, device, ranks and buffer."""
    settings = replace(Settings(**earlier.meta["settings"]), epochs=fresh.epochs)
    if settings.device != fresh.device:
        settings = replace(settings, device=fresh.device, precision=fresh.precision)
    same_plan = (
        settings.workers == fresh.workers
        and Layout.of(earlier.meta) == graph.layout
        and earlier.manifest["inputs"].get("order") == (order and order.fingerprint)
    )
    if same_plan and _fits(settings, fresh, graph, job.memory):
        return settings
    if same_plan:
        job.progress.note(f"there is less memory than {earlier.path} began with")
    elif settings.workers != fresh.workers:
        job.progress.note(
            f"{earlier.path} was on {settings.workers} worker(s), not {fresh.workers}"
        )
    # Steps are counted within a plan, so the epoch cannot go on under another.
    job.progress.note(f"what was learned stays, and epoch {record.epoch + 1} begins again")
    record.restart_epoch()
    settings = replace(
        settings, workers=fresh.workers, piece_edges=fresh.piece_edges, hubs=fresh.hubs
    )
    if settings.step_bytes(graph) > fresh.step_bytes(graph):
        settings = replace(settings, batch_size=fresh.batch_size, chunks=fresh.chunks)
    most = min(settings.buffer, fresh.buffer) if same_plan else fresh.buffer
    for buffer in range(most, (most if order else min(2, most)) - 1, -1):
        if (fitted := replace(settings, buffer=buffer)).plan(graph).fits(job.memory):
            return fitted
    # Only one accumulator for each row fits, which takes a higher rate.
    return replace(
        settings, buffer=fresh.buffer, per_element=False, lr=fresh.lr, cold_lr=fresh.cold_lr
    )


def _fits(settings: Settings, fresh: Settings, graph: Graph, memory: int) -> bool:
    plan, piece = settings.plan(graph), min(settings.piece_edges, graph.edge_count("train"))
    has_room = piece <= fresh.piece_edges or plan.memory + PIECE_EDGE_BYTES * piece <= memory
    return plan.fits(memory) and has_room
