"""The settings of a run that goes on: its first ones, as far as this host allows."""

from dataclasses import replace

from stages.core.graph.budget import BufferPlan
from stages.core.graph.graph import Graph
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job
from stages.core.runtime.units import format_size
from stages.core.storage.artifact import Artifact
from stages.train_embeddings.record import Record
from stages.train_embeddings.table.settings import Settings


def carried_over(
    earlier: Artifact, fresh: Settings, record: Record, graph: Graph, has_order: bool, job: Job
) -> Settings:
    """`fresh` is what a new run would get here. It gives the length, the device and the buffer."""
    settings = replace(Settings(**earlier.meta["settings"]), epochs=fresh.epochs)
    if settings.device != fresh.device:
        settings = replace(settings, device=fresh.device, precision=fresh.precision)
    if settings.plan(graph).fits(job.memory):
        return settings
    fewest = settings.buffer if has_order else min(2, settings.buffer)
    for buffer in range(settings.buffer, fewest - 1, -1):
        plan = BufferPlan(graph.layout, settings.dim, buffer, settings.per_element)
        if plan.fits(job.memory):
            job.progress.warn(
                f"this host has less memory than the one that began {earlier.path}: epoch "
                f"{record.epoch + 1} begins again, with a buffer of {buffer} partitions"
            )
            record.restart_epoch()
            return replace(settings, buffer=buffer, piece_edges=fresh.piece_edges)
    raise InputError(
        f"the run in {earlier.path} needs a buffer of {format_size(plan.memory)}, and this host "
        f"allows {format_size(job.memory)}: go on where there is more memory, or start again "
        "with --force"
    )
